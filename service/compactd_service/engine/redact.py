"""Takes secrets out of text that goes to a summarizer or into a summary.

Every pattern starts with a literal, which the regex engine finds at the speed of a substring search,
and every repeat is bounded or consumes what it scans.
"""

import re
from collections.abc import Iterator

REDACTED = "[redacted]"

# Issuers' prefixes, and what follows each.
_ISSUED = {
    "sk-": r"[\w-]{20,}",
    "sk_": r"(?:live_|test_)?[A-Za-z0-9]{16,}",
    "rk_live_": r"\w{16,}",
    "whsec_": r"[\w+/]{24,}",
    "gsk_": r"\w{40,}",
    "xai-": r"\w{40,}",
    "hf_": r"[A-Za-z0-9]{30,}",
    "gh": r"[pousr]_\w{30,}",
    "github_pat_": r"\w{30,}",
    "glpat-": r"[\w.-]{20,}",
    "npm_": r"[A-Za-z0-9]{36,}",
    "pypi-": r"AgE[\w-]{40,}",
    "xox": r"[abeprs]-[\w-]{10,}",
    "AKIA": r"[A-Z0-9]{16}\b",
    "ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{35}",
    "ya29.": r"[\w.-]{20,}",
    "SG.": r"[\w-]{22}\.[\w-]{43}",
    "eyJ": r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    "hooks.slack.com/services/": r"[\w/]{20,}",
}
_ISSUED_PATTERNS = {
    prefix: re.compile(
        rf"{re.escape(prefix)}(?:(?<![\w-].{{{len(prefix)}}})|(?<=\\n.{{{len(prefix)}}})){rest}"
    )
    for prefix, rest in _ISSUED.items()
}
_LOOKS_RANDOM = re.compile(r"[A-Za-z0-9]{12}")

# Lines of base64, whatever line numbers, escapes or headers lie between them.
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY(?: BLOCK)?-----"
    r"((?:(?:(?!-----).){0,120}?[A-Za-z0-9+/=]{40,}+)++(?:[^-]{0,80}(?=-----END))?)",
    re.DOTALL,
)
# In these places a secret may hold any punctuation.
_DELIMITED = (
    re.compile(r"://[^\s/:@]{0,128}+:([^\s/\"']{1,256})@[\w\[]"),
    re.compile(r"PASSWORD=([^\s\"'`\\]{4,})"),
    re.compile(r"SECRET(?:_KEY)?=([^\s\"'`\\]{8,})"),
)

# These run on lower-cased bytes.
_AUTHORIZATION = (
    re.compile(rb"bearer (?=[\w.~+/=-]{0,64}\d)([\w.~+/=-]{16,})"),
    re.compile(rb"authorization\W{1,6}(?:basic|token) ([\w.~+/=-]{8,})"),
)
_VALUE = (
    rb"(?:_?key(?:_base)?)?(?:\\?[\"'])?(?P<sign> {0,3}(?::=|=>|[:=]) {0,3})"
    rb"(?:\\?\"(?P<double>[^\"\\\n]{4,4096}+)|'(?P<single>[^'\\\n]{4,4096}+)|(?P<bare>[^\s\"'`\\,;&]{4,}+))"
)
_PASSWORD_NAMES = (b"password", b"passwd", b"passphrase", b"_pass", b"_pwd")
_ASSIGNMENTS = {name: re.compile(name + _VALUE) for name in (*_PASSWORD_NAMES, b"secret", b"token", b"key")}
_SECRET_KEY = re.compile(rb"(?:api|access|account|private|secret|signing|encryption|master|auth)[_-]?$")
_PLACEHOLDER = re.compile(
    r"[$<{%*\[(=]|\.\.\.|/|your|xxx|(?:true|false|none|null|undefined|str|string|password|required)$", re.I
)
_CODE = re.compile(
    r"[(\[{<]|^[A-Za-z_]\w*+(?:[?!]?\.[A-Za-z_]\w*+)++\W*$|^[A-Za-z]++(?:_[A-Za-z]++\d?)++\W*$"
)
_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"[A-Za-z]")


def redact(text: str) -> str:
    """`text` with each key, token and password replaced by `[redacted]`."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(_secrets(text)):
        if start >= position:
            pieces += text[position:start], REDACTED
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    for prefix, issued in _ISSUED_PATTERNS.items():
        if prefix in text:
            yield from (match.span() for match in issued.finditer(text) if _LOOKS_RANDOM.search(match[0]))
    yield from (match.span(1) for match in _PRIVATE_KEY.finditer(text))
    for delimited in _DELIMITED:
        yield from (match.span(1) for match in delimited.finditer(text) if not _PLACEHOLDER.match(match[1]))

    lowered = text.encode("ascii", "replace").lower()  # one byte a character, so the offsets agree
    for header in _AUTHORIZATION:
        for found in header.finditer(lowered):
            if not _CODE.search(text[found.start(1) : found.end(1)]):
                yield found.span(1)
    for name, assignment in _ASSIGNMENTS.items():
        for found in assignment.finditer(lowered):
            if _assigns_a_secret(text, name, found):
                yield found.span(found.lastgroup or 0)


def _assigns_a_secret(text: str, name: bytes, found: re.Match[bytes]) -> bool:
    """Tells `TOKEN=4f9c…` and `password: "hunter2"` from `token = lexer.next()`."""
    start, end = found.span(found.lastgroup or 0)
    value = text[start:end]
    in_capitals = text[found.start() : found.start("sign")].isupper()
    is_password = name in _PASSWORD_NAMES
    if _PLACEHOLDER.match(value):
        return False
    if name == b"key" and not _SECRET_KEY.search(found.string, max(0, found.start() - 12), found.start()):
        # Most keys are those of maps and caches.
        return in_capitals and bool(_LOOKS_RANDOM.search(value) and _DIGIT.search(value))
    if in_capitals and found["sign"] == b"=":  # an environment file
        return is_password or (len(value) >= 8 and "(" not in value)
    if found["bare"] and _CODE.search(value):
        return False
    if is_password:
        return bool(_DIGIT.search(value) or not found["bare"]) and " " not in value
    return len(value) >= 12 and " " not in value and bool(_DIGIT.search(value) and _LETTER.search(value))
