"""The branch that one command works on: a step's state, being turned into the next step's."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne

from msgspec.structs import replace

from compactd.fingerprint import hashed
from compactd.policy import Policy
from compactd.report import Level, Reason, Removal, Report
from compactd.wire import Call, Usage
from compactd_service.engine.budget import Budget, budget_for, reply_budget
from compactd_service.engine.desk import Desk
from compactd_service.engine.meter import Meter
from compactd_service.engine.records import Entry, Memo, Size, Step
from compactd_service.engine.session import NO_STEP, State, chained


def common_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


def is_left_to_provider(policy: Policy, call: Call) -> bool:
    """Whether the provider clears old results. Only Anthropic can."""
    return policy.clearing == "provider" and call.format == "anthropic"


class Account:
    """What a command did, on its way to a report."""

    def __init__(self) -> None:
        self.reason: Reason | None = None
        self.levels: dict[Level, int] = {}
        self.removed: list[Removal] = []
        self.repairs: list[str] = []
        self.carried = self.cache_forfeited = 0
        self.size_before: float | None = None

    def freed(self, level: Level, tokens: float) -> None:
        self.levels[level] = self.levels.get(level, 0) + round(tokens)

    def include(self, other: "Account", scale: float) -> None:
        """Takes in an account that was kept in weight."""
        for level, weight in other.levels.items():
            self.freed(level, weight * scale)
        self.removed += [replace(removal, tokens=round(removal.tokens * scale)) for removal in other.removed]


class Branch:
    def __init__(self, desk: Desk, policy: Policy, parent: int, call: Call) -> None:
        self.desk, self.policy, self.parent = desk, policy, parent
        self.account = Account()
        state = desk.session.state(parent)
        self.history, self.chain, self.view = state.history, state.chain, state.view
        self._view_chain = state.view_chain
        self._keep, self._view_keep = len(self.history), len(self.view)
        self.parent_view_length = len(self.view)
        if parent == NO_STEP:
            self.memo, self.size, self.history_size = Memo(call), Size(), Size()
        else:
            step = desk.session.steps[parent]
            self.memo, self.size, self.history_size = replace(step.memo), step.size, step.history_size

    @property
    def tokens(self) -> float:
        return self.memo.meter.tokens

    @property
    def frame(self) -> Size:
        return self.desk.facts(self.memo.frame).size if self.memo.frame else Size()

    @property
    def hidden(self) -> int:
        return sum(entry.hidden for entry in self.view)

    @property
    def is_verbatim(self) -> bool:
        return [entry.key for entry in self.view] == self.history[: len(self.view)]

    @property
    def provider_clears(self) -> bool:
        return is_left_to_provider(self.policy, self.memo.call)

    def weight(self) -> float:
        return self.desk.weigh(self.size) + self.desk.weigh(self.frame)

    def budget(self) -> Budget:
        frame_tokens = self.desk.weigh(self.frame) * self.memo.meter.growth
        return budget_for(self.policy, self.desk.model, self.memo, frame_tokens)

    def observe(self, usage: Usage | None) -> None:
        if usage:
            self.memo.meter = self.memo.meter.observed(usage.prompt)

    def set_call(self, call: Call, frame: bytes, prefix: bytes) -> None:
        memo, other_model = self.memo, call.model != self.memo.call.model
        if frame != memo.frame:
            before, memo.frame = self.desk.weigh(self.frame), frame
            memo.meter = memo.meter.added(self.desk.weigh(self.frame) - before)
        memo.call, memo.prefix = call, prefix
        if other_model:
            memo.meter = Meter().added(self.weight(), self.hidden)
            memo.window = memo.most_tokens = memo.most_bytes = 0

    def cut(self, length: int) -> None:
        """Goes back to the first `length` messages of the history."""
        keep = len(self.view)
        while keep and self.view[keep - 1].source >= length:
            keep -= 1
        if keep < len(self.view):
            self._measure(self.view[keep:], -1)
            self.view, self._view_keep = self.view[:keep], min(self._view_keep, keep)
        if length < len(self.history):
            for key in self.history[length:]:
                self.history_size = self.history_size.plus(self.desk.facts(key).size, -1)
            self.history, self.chain, self._keep = self.history[:length], self.chain[:length], length
            self.memo.planned = min(self.memo.planned, length)

    def extend_history(self, keys: list[bytes], links: list[bytes]) -> None:
        for key in keys:
            self.history_size = self.history_size.plus(self.desk.facts(key).size)
        self.history += keys
        self.chain += links

    def append(self, entries: list[Entry]) -> None:
        self.view += entries
        self._measure(entries, 1)

    def _measure(self, entries: list[Entry], sign: int) -> None:
        change, hidden = Size(), 0
        for entry in entries:
            change, hidden = change.plus(self.desk.facts(entry.key).size, sign), hidden + sign * entry.hidden
        self.size = self.size.plus(change)
        self.memo.meter = self.memo.meter.added(self.desk.weigh(change), hidden)

    def scale(self) -> float:
        """The provider's tokens for one of weight, in any view made from this one."""
        if self.provider_clears:
            return self.memo.meter.growth  # reported sizes leave out what the provider cleared
        return self.memo.meter.scale(self.weight(), self.hidden)

    def replace_view(self, view: list[Entry]) -> int:
        """Returns how many entries at the start are unchanged."""
        unchanged, scale, meter = common_prefix(self.view, view), self.scale(), self.memo.meter
        if unchanged < max(len(view), len(self.view)):
            self._view_keep = min(self._view_keep, unchanged)
            self.view, self.size = [], Size()
            self.append(view)
            self.memo.meter = meter.rewritten(self.weight() * scale + self.hidden)
        return unchanged

    def extends_parent(self) -> bool:
        if self._view_keep == self.parent_view_length:
            return True
        before = self.desk.session.state(self.parent).view
        return self.view[self._view_keep : len(before)] == before[self._view_keep :]

    def report(self, budget: Budget) -> Report:
        account, size = self.account, round(self.tokens)
        left_out = self.desk.weigh(self.history_size) - self.desk.weigh(self.size)
        return Report(
            size=size,
            size_before=size if account.size_before is None else round(account.size_before),
            history_size=round(self.tokens + left_out * self.memo.meter.growth),
            ceiling=budget.ceiling,
            target=budget.target,
            max_tokens=reply_budget(self.memo.call.max_tokens, size, budget),
            reason=account.reason,
            levels=account.levels,
            removed=tuple(account.removed),
            carried=account.carried,
            repairs=tuple(account.repairs),
            cache_forfeited=account.cache_forfeited,
            summarizer_usd=self.desk.session.usd,
        )

    def state(self) -> State:
        """Asked once, when the view is final."""
        kept = (
            self._view_chain
            if self._view_keep == len(self._view_chain)
            else self._view_chain[: self._view_keep]
        )
        kept += chained(kept, (entry.key for entry in self.view[self._view_keep :]))
        return State(self.history, self.chain, self.view, kept)

    def view_hash(self, state: State) -> bytes:
        return hashed(state.chain[-1] + state.view_chain[-1] + self.memo.frame)

    def step(self, request: str, state: State, view_hash: bytes, report: Report) -> Step:
        return Step(
            request=request,
            parent=self.parent,
            keep=self._keep,
            added=self.history[self._keep :],
            chain=self.chain[self._keep :],
            end=self.chain[-1],
            view_keep=self._view_keep,
            entries=self.view[self._view_keep :],
            view_end=state.view_chain[-1],
            hash=view_hash,
            size=self.size,
            history_size=self.history_size,
            memo=self.memo,
            report=report,
            facts=self.desk.new_facts,
            rewrote=self.account.reason not in (None, "edit"),
            policy=None if self.policy == self.desk.session.policy else self.policy,
        )
