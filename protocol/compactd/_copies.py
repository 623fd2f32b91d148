"""Private copies of the caller's objects, which share their strings and so compare in no time."""

import json as lenient_json
from typing import Any

from msgspec import json, to_builtins

from compactd.errors import InvalidRequest
from compactd.fingerprint import fingerprint
from compactd.limits import too_deep
from compactd.marks import unmarked


class SdkObject:
    """Stands for a pydantic model in a copy. It equals that model until someone edits it."""

    __slots__ = ("fields", "kind", "plain")

    def __init__(self, model: Any) -> None:
        if not hasattr(model, "model_dump"):
            raise TypeError(f"{type(model).__name__} is not JSON")
        self.kind = type(model)
        self.fields = _copy(vars(model))
        self.plain = model.model_dump(
            mode="json",
            exclude_unset=True,
            by_alias=True,
            exclude=getattr(model, "__api_exclude__", None),
            warnings=False,
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is self.kind and self.fields == other.__dict__


def _stand_in(value: Any) -> Any:
    return str.__str__(value) if isinstance(value, str) else SdkObject(value)


def _copy(value: Any) -> Any:
    return to_builtins(value, enc_hook=_stand_in, builtin_types=(SdkObject,))


def _plain(value: SdkObject) -> Any:
    return value.plain


_encode = json.Encoder(enc_hook=_plain).encode


def capture(value: Any, where: str) -> tuple[Any, bytes, bool]:
    """A copy, its JSON, and whether a lone surrogate had to be replaced in that JSON."""
    try:
        copy = _copy(value)
        return copy, *encoded(copy)
    except RecursionError:
        raise too_deep(where) from None
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"{where}: {error}") from None


def encoded(copy: Any) -> tuple[bytes, bool]:
    try:
        return _encode(copy), False
    except UnicodeEncodeError:
        return mended(lenient_json.dumps(copy, ensure_ascii=False, default=_plain)).encode(), True


def mended(text: str) -> str:
    """A plain `str`, even for a subclass."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def fingerprint_of(message_json: bytes) -> bytes:
    return fingerprint(unmarked(json.decode(message_json)))
