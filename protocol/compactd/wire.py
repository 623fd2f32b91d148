"""What travels between a client and a host. Only changes do: a call names the view that it builds on."""

from collections.abc import Callable

from msgspec import Struct, msgpack

from compactd import errors
from compactd.overflow import Rejection
from compactd.policy import DEFAULT_POLICY, FormatName, Policy
from compactd.report import Hit, Report

VERSION = 1
STREAM = "compactd:requests"
REPLY_PREFIX = "compactd:reply:"
IN_PROCESS = "memory://"
DEFAULT_NAMESPACE = "default"


class Item(Struct, frozen=True, array_like=True, gc=False):
    """One message of a view: the history's message at `source`, or else the exact JSON written for it."""

    source: int
    json: bytes | None = None
    hidden: int = 0
    """Tokens of thinking that the provider counts but the message does not show."""


class Usage(Struct, frozen=True, array_like=True):
    """What the provider counted for the view that a request builds on."""

    prompt: int
    output: int = 0
    cache_read: int = 0


class Call(Struct, frozen=True, omit_defaults=True):
    """The small settings of a model call."""

    format: FormatName
    model: str
    max_tokens: int | None = None
    long_cache: bool = False


class Command(Struct, frozen=True, omit_defaults=True, tag=True):
    pass


class Prepare(Command, frozen=True):
    keep: int
    """How many messages of the base's history still stand."""
    added: list[bytes]
    call: Call
    frame: bytes | None = None
    """The system prompt, tools and thinking settings, unless they are the base's."""
    deposited: list[bytes] = []
    """The keys of new messages that were sent ahead. They come before `added`."""


class Deposit(Command, frozen=True):
    """Messages sent ahead, a part at a time, when there are too many for one request's deadline."""

    messages: list[bytes]
    first_index: int
    call: Call


class Recover(Command, frozen=True):
    rejection: Rejection
    may_wait: bool


class Compact(Command, frozen=True):
    focus: str
    may_wait: bool


class Undo(Command, frozen=True):
    pass


class Adopt(Command, frozen=True):
    """A view that the client holds and the host does not know."""

    history: list[bytes]
    """Fingerprints."""
    lacking: list[bytes]
    """The JSON of those that the host does not have."""
    call: Call
    items: list[Item]
    frame: bytes
    memo: bytes


class Pin(Command, frozen=True):
    """A message, named in one of three ways."""

    json: bytes | None = None
    index: int | None = None
    handle: str | None = None
    remove: bool = False


class History(Command, frozen=True):
    pass


class Recall(Command, frozen=True):
    handle: str


class RecallMessages(Command, frozen=True):
    handle: str


class Search(Command, frozen=True):
    text: str
    limit: int


class Wait(Command, frozen=True):
    seconds: float


class Delete(Command, frozen=True):
    pass


Viewing = Prepare | Recover | Compact | Undo
Reading = History | Recall | RecallMessages | Search


class Request(Struct, frozen=True, omit_defaults=True):
    id: str
    """Makes a retry harmless."""
    namespace: str
    session: str
    command: Viewing | Reading | Deposit | Adopt | Pin | Wait | Delete
    base: bytes | None = None
    """The hash of the client's last view."""
    policy: Policy = DEFAULT_POLICY
    usage: Usage | None = None
    pins: tuple[bytes, ...] = ()
    now: float | None = None
    served_at: float = 0.0
    """When the service last answered for the base's branch, by its own clock."""
    large: bool = False
    """The history is so long that the client waits for as long as it hears `Working`."""
    hurried: bool = False
    """Set by a replica that is behind with its rewrites: make none that can wait."""


class Answer(Struct, frozen=True, omit_defaults=True, tag=True):
    pass


class Patch(Answer, frozen=True):
    """The new view, as a change to the base."""

    view: bytes
    keep: int
    items: list[Item]
    memo: bytes
    """The engine's own notes on this view, for the client to hand back in an `Adopt`."""
    report: Report
    mark: tuple[int, int] | None = None
    """The item and block that end what later rewrites are likely to keep."""
    pins: tuple[bytes, ...] = ()
    clear_above: int = 0
    """The size at which the provider should clear old results, if that is left to it."""
    messages: int = 0
    """The length of the view's history."""
    at: float = 0.0


class Lacking(Answer, frozen=True):
    """The host does not know the base."""

    known: list[bytes]
    deleted: bool = False
    """The session was deleted after the base was served."""


class StoredView(Answer, frozen=True):
    """The request's messages begin with a view, not with a history. Here is what lies behind it."""

    history: list[bytes]
    frame: bytes
    patch: Patch


class Deposited(Answer, frozen=True):
    keys: list[bytes]


class Pending(Answer, frozen=True):
    jobs: int


class Working(Answer, frozen=True):
    """Sent every so often ahead of the real reply to a large request."""


class Messages(Answer, frozen=True):
    json: list[bytes]


class Text(Answer, frozen=True):
    text: str


class Hits(Answer, frozen=True):
    hits: list[Hit]


class Done(Answer, frozen=True):
    pins: tuple[bytes, ...] = ()


class Failure(Answer, frozen=True):
    """`Unavailable` makes the client stand in; any other error is raised to its caller."""

    error: str
    message: str

    @classmethod
    def of(cls, error: errors.CompactdError) -> "Failure":
        return cls(type(error).__name__, str(error))

    def exception(self) -> errors.CompactdError:
        kind: type[errors.CompactdError] = getattr(errors, self.error, errors.CompactdError)
        return kind(self.message)


Reply = Patch | Lacking | StoredView | Deposited | Pending | Working | Messages | Text | Hits | Done | Failure

encode = msgpack.Encoder().encode
decode_request = msgpack.Decoder(Request).decode
decode_reply: Callable[[bytes], Reply] = msgpack.Decoder(Reply).decode
