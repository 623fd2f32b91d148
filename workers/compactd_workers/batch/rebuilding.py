"""The engine's part of a batch run: which spans a session needs, and the view that it gets from them."""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw, structs

from compactd import wire
from compactd.fingerprint import hashed
from compactd.jobs import Span
from compactd.policy import Policy
from compactd_service.engine import commands
from compactd_service.engine.branch import Branch
from compactd_service.engine.desk import Desk, Fetch
from compactd_service.engine.records import Step
from compactd_service.engine.segments import (
    Summaries,
    closed_segments,
    segment_span,
    segment_tokens,
    tokens_in,
    whole_span,
)
from compactd_service.engine.session import Session
from compactd_service.formats.parts import Role
from compactd_service.store.rebuilt import Rebuilt
from compactd_workers.summarizers import PROMPT_VERSION

_TOO_COARSE = 4  # times the policy's segment: the summary of one so large would crowd out the others


class Rebuilding:
    """Works on the step that was the session's last when it began, whatever an agent adds meanwhile."""

    def __init__(self, session: Session, changes: Mapping[str, Any], summarizer: str) -> None:
        self.step, self._index, self._summarizer = session.steps[-1], len(session.steps) - 1, summarizer
        # The session's own target was chosen for its own ceiling.
        own = structs.asdict(session.policy) | ({"target": None} if "ceiling" in changes else {})
        self.policy = Policy(**{**own, **changes})
        self._folded = 0

    def inputs(self, session: Session) -> bytes:
        texts = sorted(summary.text for summary in session.staged.values())
        made_from = self.step.hash, self.policy, self._summarizer, PROMPT_VERSION, list(session.pins), texts
        return hashed(wire.encode(made_from))

    def _branch(self, session: Session, fetch: Fetch) -> tuple[Branch, int]:
        """With the index of the first reply. No summary tells of what comes before it."""
        call = self.step.memo.call
        branch = Branch(Desk(session, fetch, call), self.policy, self._index, call)
        roles = (branch.desk.facts(key).role for key in branch.history)
        return branch, next(
            (i for i, role in enumerate(roles) if role is Role.ASSISTANT), len(branch.history)
        )

    def segments(self, session: Session, fetch: Fetch) -> list[Span]:
        """Staged segments keep their bounds, since a live session's view is cut along them."""
        branch, opening = self._branch(session, fetch)
        ceiling = branch.budget().ceiling
        if self.step.report.history_size <= ceiling and not session.staged:
            return []
        size, segments = segment_tokens(branch, ceiling), []
        for tile in Summaries(branch.history, session.staged).tiling(opening, len(branch.history)):
            closed = list(closed_segments(branch, tile.start, tile.stop, size))
            if tile.staged and tokens_in(branch, tile.start, tile.stop) <= _TOO_COARSE * size:
                closed = []
            rest = tile._replace(start=closed[-1].stop) if closed else tile
            segments += [*closed, rest] if tile.stop < len(branch.history) else closed
        return [segment_span(branch, self.step.hash, segment) for segment in segments]

    def whole(self, session: Session, fetch: Fetch) -> Span | None:
        """For the segments whose own summaries found no room in the view that was rebuilt last."""
        branch, opening = self._branch(session, fetch)
        if self._folded <= opening:
            return None
        staged = Summaries(branch.history, session.staged).whole(opening, len(branch.history))
        stop = max(self._folded, staged.stop if staged else 0)
        return whole_span(branch, self.step.hash, opening, stop, branch.budget().target)

    def view(self, session: Session, fetch: Fetch) -> Rebuilt:
        """As if the whole history arrived at once, in a session that has the same pins and summaries."""
        scratch, memo = Session(), self.step.memo
        scratch.facts, scratch.pins, scratch.staged = session.facts, session.pins, session.staged
        frame, *history = fetch([memo.frame, *session.state(self._index).history])
        request = wire.Request("", "", "", wire.Prepare(0, history, memo.call, frame), policy=self.policy)
        outcome = commands.run(scratch, request, fetch, memo.at, has_model=False)
        patch = outcome.reply
        assert isinstance(patch, wire.Patch)
        self._folded = next(record for record in outcome.records if isinstance(record, Step)).memo.folded
        messages = [Raw(item.json or b"%d" % item.source) for item in patch.items]
        return Rebuilt(self.inputs(session), self.step.hash, messages, patch.report)
