"""Finds the names in a text: identifiers, ids and file names, which a model cannot guess."""

import re
import string

_WORD_BYTES = (string.ascii_letters + string.digits + "_-").encode()
_KEPT_DOT = b"\xff"
_SPACED = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(255)) + b"."
_EXTENSIONS = (
    b"py|go|rs|[cm]?[jt]sx?|java|kt|rb|php|cs|cpp|swift|sql|sh|s?css|html|vue|"
    b"mdx?|rst|txt|jsonl?|ya?ml|toml|xml|csv|pdf|docx|xlsx"
)
_EXTENSION_DOT = re.compile(rb"\.(?=(?:%b)\b)" % _EXTENSIONS)
_SHAPE = re.compile(
    rb"""[A-Z_.0-9]  # a search skips quickly to these, and then looks around
    (?: (?<=[a-z][A-Z])                           # camelCase
      | (?<=\w[_.]) \w                            # snake_case, file.py
      | (?<=[A-Za-z]\d) | (?<=[A-Za-z]-\d)        # utf8, ORD-7003
      | (?<=\d) (?:[A-Za-z]|\d{4})                # 3f9ab, 90210
    )""",
    re.VERBOSE,
)


class Names:
    """Remembers each word's verdict, since most words recur."""

    def __init__(self) -> None:
        self._plain: set[bytes] = set()
        self._names: set[bytes] = set()

    def within(self, text: str) -> set[bytes]:
        # Translating and splitting bytes is several times as fast as a pattern for words.
        data = text.encode("ascii", "replace")
        if "\\" in text:
            data = data.replace(b"\\n", b" ")  # a newline inside JSON is no start of a name
        found = set(_EXTENSION_DOT.sub(_KEPT_DOT, data).translate(_SPACED).split()) - self._plain
        if new := found - self._names:
            names = set(filter(_SHAPE.search, [word for word in new if 4 < len(word) <= 80]))
            self._names |= names
            new -= names
            self._plain |= new
            found -= new
        return found
