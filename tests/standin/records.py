"""What a script is given and what it returns."""

from msgspec import Struct

from tests.standin.rules import Rejected


class ToolCall(Struct):
    name: str
    input: dict


class Reply(Struct):
    text: str = ""
    tools: list[ToolCall] = []
    thinking: str | None = None
    stop: str | None = None
    """One of "length" and "refusal", worded for each format. None is a finished reply."""
    delay: float = 0


class Failure(Struct):
    status: int
    message: str
    type: str = "api_error"
    code: str | None = None
    headers: dict[str, str] = {}
    in_stream: bool = False
    delay: float = 0


class Usage(Struct):
    """`prompt` is the whole prompt; `cache_read` and `cache_write` are parts of it."""

    prompt: int
    cache_read: int
    cache_write: int
    output: int


class Call(Struct):
    format: str
    """One of "anthropic", "chat" and "responses"."""
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: dict
    """As the first-party API would have it: Bedrock's and Vertex's `model` and `stream` are put back."""
    connection: int = 0
    """The client's port, which tells whether two calls shared a connection."""
    tokens: int = 0
    rejection: Rejected | None = None
    usage: Usage | None = None
