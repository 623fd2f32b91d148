"""Makes a transcript a step of a stored session.

Its view is the history itself. Compacting is left to whoever knows the policy: a batch run, or an agent.
"""

import time
from functools import partial

from msgspec.structs import replace

from compactd import Policy, wire
from compactd._copies import encoded
from compactd._requests import frame_of, max_tokens_of, model_of, without_secrets
from compactd.errors import CompactdError
from compactd.marks import unmarked
from compactd_ops.transcripts import Transcript
from compactd_service.engine import commands
from compactd_service.engine.budget import budget_for
from compactd_service.engine.desk import Desk, Fetch
from compactd_service.engine.records import Step
from compactd_service.engine.session import Session, chained
from compactd_service.store import scripts
from compactd_service.store.dumps import Change
from compactd_service.store.room import check_room
from compactd_service.store.sessions import Store, StoredSession

_IMPORT = "import-"  # begins the request id of each step made here
_UNBOUNDED = Policy(ceiling=10**10, window=10**10, max_result_chars=10**10)
_REMEDY = "give this one a --prefix, or another --namespace"


async def store_transcript(
    store: Store, stored: StoredSession, transcript: Transcript, *, may_rewind: bool
) -> Change:
    request = transcript.request
    call = wire.Call(transcript.format, model_of(request), max_tokens_of(request))
    frame = {field: unmarked(value) for field, value in without_secrets(frame_of(request)).items()}
    history = [encoded(message)[0] for message in transcript.history]
    command = wire.Prepare(0, history, call, encoded(frame)[0])
    while True:
        await stored.refresh()
        change: Change = "extended" if stored.session.steps else "new"
        outcome = await stored.read(partial(_step, command, may_rewind))
        if outcome is None:
            return "unchanged"
        await check_room(store.redis, sum(map(len, outcome.bodies.values())))
        if await stored.commit(outcome.records, outcome.bodies, outcome.state) == scripts.COMMITTED:
            return change


def _step(command: wire.Prepare, may_rewind: bool, session: Session, fetch: Fetch) -> commands.Outcome | None:
    desk = Desk(session, fetch, command.call)
    if session.steps and not _is_news(desk, command, may_rewind):
        return None
    request = wire.Request(f"{_IMPORT}{len(session.steps)}", "", "", command, policy=_UNBOUNDED)
    outcome = commands.run(session, request, fetch, time.time(), has_model=False)
    if not isinstance(outcome.reply, wire.Patch):
        raise CompactdError(f"it begins with a view of the session that is stored under this id; {_REMEDY}")
    step = next(record for record in outcome.records if isinstance(record, Step))
    budget = budget_for(session.policy, desk.model, step.memo, 0)
    step.report = replace(step.report, ceiling=budget.ceiling, target=budget.target)
    step.policy, step.memo.planned = None, 0  # the policy was no one's choice, and no job is queued
    outcome.records = [step]
    return outcome


def _is_news(desk: Desk, command: wire.Prepare, may_rewind: bool) -> bool:
    """Raises unless the transcript is the stored session, at an earlier or a later time."""
    session, last = desk.session, desk.session.steps[-1]
    chain = chained([], map(desk.key_of, command.added))
    frame, _ = desk.receive_frame(command.frame or b"{}")
    if chain[-1] in session.by_history and (may_rewind or frame in session.facts):
        return False
    grew = len(chain) > last.length and chain[last.length - 1] == last.end
    if not (grew or (may_rewind and chain[0] in session.by_history)):
        raise CompactdError(f"a different session is stored under this id; {_REMEDY}")
    if not last.request.startswith(_IMPORT):
        raise CompactdError(f"an agent uses the session with this id, and only it may add to it; {_REMEDY}")
    return True
