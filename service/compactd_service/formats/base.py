"""The interface through which the engine reads and edits a provider's own JSON."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import DecodeError, json

from compactd.errors import InvalidRequest
from compactd.marks import Message
from compactd_service.formats.parts import Part, Role

Edits = Mapping[int, Part | None]
"""By a part's position: what it becomes, or None to remove it."""

T = TypeVar("T")


class Format(ABC):
    field = "messages"
    removable_thinking = False
    takes_marks = False
    unique_call_ids = False
    opens_with_user = False
    splits_replies = True
    """Assistant messages in a row are one reply."""
    thinking_needs_sequel = False
    """A message of thinking alone must be followed by more of its reply."""
    results_first = True
    """Nothing may come between a call and its result."""
    batches_results = False
    """The results of parallel calls share one message."""
    alternates = False
    """Two user messages in a row should be one."""

    @abstractmethod
    def read(self, message: Message) -> tuple[Role, list[Part]]:
        """Raises InvalidRequest, with the field's path below the message."""

    def mended(self, message: Message) -> Message | None:
        """The message itself if the provider accepts its form, or else a copy. None if nothing is left."""
        return message

    @abstractmethod
    def edit(self, message: Message, edits: Edits) -> Message:
        """A new message. Whatever the edits do not name passes through."""

    @abstractmethod
    def note(self, texts: Sequence[str]) -> Message:
        """A user message of compactd's own."""

    @abstractmethod
    def answers(self, caller: Message, call_ids: Collection[str], text: str) -> list[Message]:
        """Failed results for those of `call_ids` that `caller` made."""

    def joined(self, first: Message, second: Message) -> Message:
        """Two user messages as one. Only asked of formats that batch results or alternate."""
        raise NotImplementedError


def required(holder: Any, name: str, kind: type[T], path: str = "") -> T:
    if not isinstance(holder, dict):
        raise InvalidRequest(f"{path} must be an object, not {holder!r:.60}")
    value = holder.get(name)
    if not isinstance(value, kind):
        expected = {str: "a string", list: "a list", dict: "an object"}[kind]  # type: ignore[index]
        raise InvalidRequest(f"{path}.{name} must be {expected}, not {value!r:.60}")
    return value


def optional_text(holder: Any, name: str) -> str:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else ""


def content_of(holder: Message, name: str, path: str = "") -> str | list[Any]:
    content = holder.get(name)
    if not isinstance(content, str | list | None):
        raise InvalidRequest(f"{path}.{name} must be a string or a list, not {content!r:.60}")
    return [] if content is None else content


def role_of(message: Message, roles: Mapping[str, Role]) -> Role:
    name = required(message, "role", str)
    if name not in roles:
        raise InvalidRequest(f".role must be one of {', '.join(roles)}, not {name!r:.60}")
    return roles[name]


def decoded_arguments(arguments: str) -> Any:
    """Models do write broken JSON, and providers accept it back."""
    try:
        decoded = json.decode(arguments)
    except (DecodeError, RecursionError):
        return arguments
    return decoded if isinstance(decoded, dict) else arguments


def encoded_arguments(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.encode(arguments).decode()
