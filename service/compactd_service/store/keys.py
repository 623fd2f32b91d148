"""Key names. Ids are percent-encoded, so no id can pose as another or act as a pattern."""

from urllib.parse import quote, unquote

SESSION_PREFIX = "compactd:session:"
SESSIONS_BY_USE = "compactd:sessions:by-use"
SESSIONS_BY_NAME = "compactd:sessions:by-name"
DELETIONS = "compactd:sessions:deletions"
MEMBERS = "compactd:members"
STAGED_CHANNEL = "compactd:staged"
GROUP = "replicas"


def session_name(namespace: str, session: str) -> str:
    """A prefix of the id gives a prefix of the name."""
    return f"{quote(namespace, safe='')}:{quote(session, safe='')}"


def parse_session_name(name: str) -> tuple[str, str]:
    namespace, _, session = name.partition(":")
    return unquote(namespace), unquote(session)


def daily_spend(namespace: str, day: int) -> str:
    return f"compactd:spend:{quote(namespace, safe='')}:{day}"
