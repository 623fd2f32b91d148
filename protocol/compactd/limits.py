"""The most that one request may hold. Each is well above what providers themselves accept."""

from compactd.errors import InvalidRequest, LimitExceeded

REQUEST_BYTES = 256 * 2**20
MESSAGES = 100_000
NESTING = 200
NAME_CHARACTERS = 512
QUEUED_REQUESTS = 100_000


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise InvalidRequest(f"{what} must be a non-empty string, not {name!r:.80}")
    if len(name) > NAME_CHARACTERS:
        raise LimitExceeded(f"{what} has {len(name):,} characters; the limit is {NAME_CHARACTERS}")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InvalidRequest(f"{what} holds a lone surrogate") from None


def check_history(messages: int, size: int) -> None:
    if messages > MESSAGES:
        raise LimitExceeded(f"the request has {messages:,} messages; the limit is {MESSAGES:,}")
    if size > REQUEST_BYTES:
        raise LimitExceeded(f"the request has at least {size:,} bytes; the limit is {REQUEST_BYTES:,}")


def too_deep(where: str) -> LimitExceeded:
    return LimitExceeded(f"{where} is nested more than {NESTING} levels deep")
