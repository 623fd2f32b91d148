"""What is stored. A session is a log of these small records, beside its message bodies.

Records are arrays on disk: add fields only at the end, with defaults, or raise FORMAT_VERSION.
"""

from msgspec import Struct

from compactd.jobs import Span
from compactd.policy import Policy
from compactd.report import Report
from compactd.wire import Call
from compactd_service.engine.meter import Meter
from compactd_service.formats.parts import Role

FORMAT_VERSION = 1


class Size(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    text: int = 0
    """o200k_base tokens."""
    bytes: int = 0
    calls: int = 0
    media: int = 0
    """The provider's tokens."""
    images: int = 0

    def plus(self, other: "Size", times: int = 1) -> "Size":
        return Size(
            self.text + times * other.text,
            self.bytes + times * other.bytes,
            self.calls + times * other.calls,
            self.media + times * other.media,
            self.images + times * other.images,
        )


class Facts(Struct, array_like=True, omit_defaults=True, gc=False):
    """What appending needs to know of a message, so that it never has to load one."""

    role: Role
    size: Size
    parts: tuple[int, ...]
    """The o200k_base tokens of each part."""
    at: float
    calls: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    typed: int = 0
    """Roughly the tokens that a person typed or attached."""
    thinking: bool = False
    longest: int = 0
    """Characters in its longest result."""
    flawed: bool = False
    """The provider would refuse its form, as for blank text or text before a result."""
    essential: bool = False
    opens: tuple[str, ...] = ()
    """Ids of calls that it leaves open: interim results, and calls that the provider runs."""
    links: tuple[str, ...] = ()
    """Ids in its opaque parts. Messages that share one stay or leave together."""
    citable: int = 0
    refers: bool = False
    """A result in it only says that an earlier one still holds."""
    is_note: bool = False
    """It holds a note of compactd's, from a view that the caller stored as its history."""


class Entry(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One message of a view. `source` is the index of the original that it stands for."""

    source: int
    key: bytes
    hidden: int = 0

    def is_written(self, history: list[bytes]) -> bool:
        """By compactd, rather than verbatim."""
        return self.source == NOTE or history[self.source : self.source + 1] != [self.key]


NOTE = -1
"""The source of a message that stands for no one original."""


class Memo(Struct, array_like=True, omit_defaults=True):
    """What the engine knows of a view beyond its messages. Clients hold it too, so it survives Redis."""

    call: Call
    frame: bytes = b""
    prefix: bytes = b""
    """A hash of the system prompt and tools."""
    at: float = 0.0
    meter: Meter = Meter()
    collapsed: int = 0
    """Messages before this index are told by the note."""
    folded: int = 0
    """Messages before this index no longer have a summary for each segment."""
    planned: int = 0
    """Segments before this index have been queued."""
    mark: tuple[int, int] | None = None
    foreseen: bool = False
    """Whether a whole summary is needed was settled since the last rewrite."""
    sent: bool = True
    """False after `compact` or `undo`: the next reply answered an earlier view."""
    pins: int = 0
    """The number of the newest pin that the view honours."""
    window: int = 0
    """Learnt from an overflow, as are the next two."""
    most_tokens: int = 0
    most_bytes: int = 0


class Record(Struct, array_like=True, omit_defaults=True, tag=True):
    pass


class Step(Record):
    """One call: how the history and the view differ from those of step `parent`."""

    request: str
    parent: int
    keep: int
    added: list[bytes]
    chain: list[bytes]
    """For each added message, a hash of the history up to it."""
    end: bytes
    """The same for the whole history."""
    view_keep: int
    entries: list[Entry]
    view_end: bytes
    hash: bytes
    size: Size
    history_size: Size
    memo: Memo
    report: Report
    facts: dict[bytes, Facts]
    rewrote: bool = False
    policy: Policy | None = None
    """Where it differs from the step before."""

    @property
    def length(self) -> int:
        return self.keep + len(self.added)

    @property
    def view_length(self) -> int:
        return self.view_keep + len(self.entries)


class Queued(Record):
    span: Span
    at: float


class Staged(Record):
    key: bytes
    first: bytes
    """The segment's first message."""
    length: int
    content: bytes
    """A hash of all its messages."""
    text: bytes
    """The key of the summary's body."""
    tokens: int
    whole: bool = False
    summarizer: str = ""
    """Empty for a digest."""
    prompt_version: int = 0


class Abandoned(Record):
    key: bytes


class Spent(Record):
    usd: float


class Pinned(Record):
    keys: list[bytes]


class Unpinned(Record):
    keys: list[bytes]
    at: float


class Received(Record):
    """Messages that were sent ahead of the step that will hold them."""

    facts: dict[bytes, Facts]


AnyRecord = Received | Step | Queued | Staged | Abandoned | Spent | Pinned | Unpinned
