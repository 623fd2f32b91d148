"""The sizes that one request is held to."""

from msgspec import Struct

from compactd.policy import Policy
from compactd_service.engine.records import Memo, Size
from compactd_service.models import Model

DEFAULT_CEILING = 200_000
_BUFFER = 13_000
_BUFFER_SHARE = 0.065  # what 13,000 is of a 200,000 window
_BYTES_SHARE = 0.9
_REPLY_SHARES = ((0.7, 0.25), (0.5, 0.5), (0.3, 0.75))  # how full the window is, and the reply's share then


class Budget(Struct, frozen=True):
    window: int
    ceiling: int
    target: int
    bytes: int
    images: int

    def holds(self, size: Size) -> bool:
        return size.bytes <= self.bytes and size.images <= self.images


def budget_for(policy: Policy, model: Model, memo: Memo, frame_tokens: float) -> Budget:
    window = policy.window or model.window
    if policy.ceiling and not (policy.window or model.known):
        window = max(window, 2 * policy.ceiling)  # the caller knows more of this model than we do
    window = min(window, memo.window or window)
    reply = min(memo.call.max_tokens or min(model.max_output, window // 8), window * 3 // 4)
    limit = window - reply - min(_BUFFER, int(window * _BUFFER_SHARE))
    ceiling = max(min(policy.ceiling or DEFAULT_CEILING, limit, memo.most_tokens or limit), 1)
    target = policy.target if policy.target and policy.target < ceiling else ceiling // 2
    # A target that the system prompt and tools alone would fill could never be reached.
    least = frame_tokens + (ceiling - frame_tokens) * target / ceiling / 2
    most_bytes = int(model.max_bytes * _BYTES_SHARE)
    return Budget(
        window,
        ceiling,
        int(max(target, least)),
        min(most_bytes, memo.most_bytes or most_bytes),
        model.max_images,
    )


def reply_budget(max_tokens: int | None, size: float, budget: Budget) -> int | None:
    if max_tokens is None:
        return None
    for fullness, share in _REPLY_SHARES:
        if size >= fullness * budget.window:
            return max(int(max_tokens * share), 1)
    return max_tokens
