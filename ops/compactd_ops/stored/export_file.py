"""The export file: a line of JSON for each session, each with its checksum, then a line that counts them."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from msgspec import DecodeError, Struct, json

from compactd.errors import CompactdError, UnsupportedVersion
from compactd_service.store.dumps import Dump

VERSION = 1
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"compactd_export"')


class _Line(Struct):
    compactd_export: int
    sessions: int | None = None
    """On the closing line only."""


class Exported(Struct):
    compactd_export: int
    namespace: str
    id: str
    format: int
    log: list[bytes]
    bodies: dict[bytes, str]
    sha256: str = ""

    def checksum(self) -> str:
        """Of the content, however its JSON is laid out."""
        bodies = (part for key, body in sorted(self.bodies.items()) for part in (key, body.encode()))
        digest = sha256()
        for part in (self.namespace.encode(), self.id.encode(), b"%d" % self.format, *self.log, b"", *bodies):
            digest.update(len(part).to_bytes(8) + part)
        return digest.hexdigest()

    def dump(self) -> Dump:
        return Dump(self.format, self.log, {key: body.encode() for key, body in self.bodies.items()})


def session_line(namespace: str, id: str, dump: Dump) -> Exported:
    bodies = {key: body.decode() for key, body in dump.bodies.items()}
    line = Exported(VERSION, namespace, id, dump.format, dump.log, bodies)
    line.sha256 = line.checksum()
    return line


def closing_line(sessions: int) -> object:
    return _Line(VERSION, sessions)


def is_export(beginning: bytes) -> bool:
    return bool(_OPENING.match(beginning))


def read_export(lines: Iterable[bytes]) -> Iterator[tuple[int, Exported | CompactdError]]:
    """Each session or fault, with its line. Exports may be joined end to end."""
    number = unclosed = 0
    for number, text in enumerate(lines, 1):
        if not (text := text.removeprefix(b"\xef\xbb\xbf").strip()):
            continue
        unclosed += 1
        try:
            line = json.decode(text, type=_Line)
            if line.compactd_export > VERSION:
                cause = (
                    f"the export is in format {line.compactd_export}, and this release reads up to {VERSION}"
                )
                yield number, UnsupportedVersion(f"{cause}; upgrade compactd")
                return
            if line.sessions is None:
                session = json.decode(text, type=Exported)
                sound = session.sha256 == session.checksum()
                yield number, session if sound else CompactdError("damaged: its checksum does not match")
                continue
            found, unclosed = unclosed - 1, 0
            if found != line.sessions:
                yield (
                    number,
                    CompactdError(f"{line.sessions:,} sessions were exported, but {found:,} are here"),
                )
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            yield number, CompactdError(f"damaged: {error}")
    if unclosed:
        yield number, CompactdError("the export is cut off: its closing line is missing")
