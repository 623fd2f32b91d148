"""What a worker is asked to do. Job arguments are logged, so a job holds ids and never text."""

from msgspec import Struct

from compactd.fingerprint import hashed

LIVE_QUEUE = "compactd:queue:live"
BATCH_QUEUE = "compactd:queue:batch"
SUMMARIZE = "summarize"


class Span(Struct, frozen=True, array_like=True):
    """Messages `start` to `stop` of the history behind `view`, to be summarized in about `budget` tokens."""

    key: bytes
    """From the messages' content and the focus, so duplicates, late results and rewinds are harmless."""
    view: bytes
    start: int
    stop: int
    budget: int
    whole: bool = False
    """Everything before the recent rounds, rather than one segment."""
    focus: bytes | None = None
    """The key under which the session stores the focus."""


class Job(Struct, frozen=True):
    namespace: str
    session: str
    span: Span

    @property
    def id(self) -> str:
        return hashed(repr((self.namespace, self.session)).encode() + self.span.key).hex()
