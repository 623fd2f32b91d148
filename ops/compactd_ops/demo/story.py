"""Runs the agent to several times its ceiling, against a pretend provider that counts and bills."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from compactd import Prepared, Report, Session
from compactd_ops.demo.agent import MODEL, RULE, CodingAgent
from compactd_ops.replay.billing import Bill
from compactd_service import tokens
from compactd_service.engine.desk import flattened
from compactd_service.models import model_named

_CEILINGS = 6
_OVERFLOW_AFTER_CEILINGS = 4
_CALL_SECONDS, _PAUSE_SECONDS = 8, 900
_OUTPUT_TOKENS = 150


class Call(Struct, tag="call"):
    number: int
    report: Report
    usd: float
    """So far, as is `uncompacted_usd`."""
    uncompacted_usd: float
    paused_minutes: int = 0
    refusal: str = ""


class Ending(Struct, tag="ending"):
    calls: int
    rewrites: int
    usd: float
    uncompacted_usd: float
    rule: str
    rule_kept: bool
    handle: str
    recalled: str
    recalled_exactly: bool


class _Provider:
    def __init__(self) -> None:
        self.model = model_named(MODEL)
        self._counts: dict[str, int] = {}

    def count(self, request: dict[str, Any]) -> int:
        texts = [flattened(part) for part in (request["system"], request["tools"], *request["messages"])]
        self._counts.update((text, tokens.count(text)) for text in texts if text not in self._counts)
        return round(self.model.ratio * sum(self._counts[text] for text in texts))


def tell(session: Session) -> Iterator[Call | Ending]:
    agent, provider = CodingAgent(), _Provider()
    bill, uncompacted = Bill(long_cache=False), Bill(long_cache=False)
    now, rewrites, overflowed, paused, handle = 0.0, 0, False, False, ""
    while True:
        prepared = session.prepare(agent.request(), now=now)
        report, refusal = prepared.report, ""
        nearly_full = report.size > 0.8 * report.ceiling and not report.rewritten
        if nearly_full and not overflowed and report.history_size > _OVERFLOW_AFTER_CEILINGS * report.ceiling:
            refusal, overflowed = _refusal(provider, prepared), True
            prepared = prepared.recover(refusal)
            report = prepared.report
        size = provider.count(prepared.request)
        prepared.observe({"usage": {"input_tokens": size, "output_tokens": _OUTPUT_TOKENS}})
        for account, tokens_sent, extends in (
            (bill, size, not report.rewritten),
            (uncompacted, provider.count(agent.request()), True),
        ):
            account.charge(provider.model, size=tokens_sent, output=_OUTPUT_TOKENS, now=now, extends=extends)
        rewrites += report.rewritten
        handle = handle or next(
            (gone.handle for gone in report.removed if gone.what == "a result of read"), ""
        )
        minutes = _PAUSE_SECONDS // 60 if report.reason == "cold" else 0
        yield Call(agent.rounds + 1, report, bill.usd or 0, uncompacted.usd or 0, minutes, refusal)
        if overflowed and report.history_size > _CEILINGS * (session.policy.ceiling or report.ceiling):
            break
        agent.step()
        session.wait()  # the seconds that a model takes to reply
        pause = nearly_full and rewrites > 1 and not paused
        now, paused = now + (_PAUSE_SECONDS if pause else _CALL_SECONDS), paused or pause
    recalled = session.recall(handle)
    kept = RULE in flattened(prepared.request["messages"])
    exact = any(
        recalled == block.get("content")
        for m in agent.messages[2::2]
        for block in m["content"][:1]
        if isinstance(block, dict)
    )
    yield Ending(
        agent.rounds + 1, rewrites, bill.usd or 0, uncompacted.usd or 0, RULE, kept, handle, recalled, exact
    )


def _refusal(provider: _Provider, prepared: Prepared) -> str:
    size = provider.count(prepared.request)
    return f"prompt is too long: {size} tokens > {size * 19 // 20} maximum"
