"""Finds the names in a text: identifiers, ids and file names, which a model cannot guess."""

import re
import string
from itertools import filterfalse

_NAME_BYTES = (string.ascii_letters + string.digits + "_-.").encode()
_SPACED = bytes(byte if byte in _NAME_BYTES else 32 for byte in range(256))
_EXTENSIONS = (
    b"py|go|rs|[cm]?[jt]sx?|java|kt|rb|php|cs|cpp|swift|sql|sh|s?css|html|vue|"
    b"mdx?|rst|txt|jsonl?|ya?ml|toml|xml|csv|pdf|docx|xlsx"
)
_DOT = re.compile(rb"\.(?!(?:%b)\b)" % _EXTENSIONS)
_SHAPE = re.compile(rb"[a-z][A-Z]|\w[_.]\w|[A-Za-z]-?\d|\d[A-Za-z]|\d{5}")
_TIME = re.compile(rb"\d+m?s$|\d{4}-\d\d-\d\dT\d\d$")


class Names:
    """Remembers each word's verdict, since most words recur."""

    def __init__(self) -> None:
        self._plain: set[bytes] = set()
        self._names: set[bytes] = set()

    def within(self, text: str) -> set[bytes]:
        # Translating and splitting bytes is several times as fast as a pattern for words.
        data = text.encode("ascii", "replace")
        if b"\\" in data:
            data = data.replace(b"\\n", b" ")  # a newline inside JSON is no start of a name
        words = _DOT.sub(b" ", data.translate(_SPACED)).split()
        found = set(filterfalse(self._plain.__contains__, words))
        if new := found - self._names:
            odd = [word for word in new if 4 < len(word) <= 80 and not (word.isalpha() and word.islower())]
            self._names.update(filterfalse(_TIME.match, filter(_SHAPE.search, odd)))
            new = new - self._names
            self._plain |= new
            found -= new
        return found
