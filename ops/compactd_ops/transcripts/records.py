"""What a file turns out to hold."""

from typing import Any

from msgspec import Struct

from compactd.policy import FormatName

Json = dict[str, Any]


class Note(Struct, frozen=True):
    """Something that was passed over or could not be read."""

    source: str
    text: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.text}" if self.line else f"{self.source}: {self.text}"


class Call(Struct):
    """One request to the model."""

    length: int
    """How many messages of the history it held. The reply comes next."""
    time: float | None = None
    """Seconds since the epoch. It never runs backwards."""
    model: str | None = None
    usage: Json | None = None
    """In the shape of the provider's response."""


class Compaction(Struct):
    """The recording harness replaced the first `length` messages of the history with `replacement`."""

    length: int
    replacement: list[Json]


class Transcript(Struct):
    id: str
    """The recorded session id, or else the file's name."""
    source: str
    format: FormatName
    request: Json
    """The whole history, also from before the harness's own compactions. Tool pairing is as recorded."""
    calls: list[Call]
    compactions: list[Compaction] = []
    has_recorded_id: bool = False

    @property
    def history_key(self) -> str:
        return "input" if self.format == "responses" else "messages"

    @property
    def history(self) -> list[Json]:
        history: list[Json] = self.request[self.history_key]
        return history


class Reading(Struct):
    """One source's transcripts. A source with problems may still yield what its other lines hold."""

    transcripts: list[Transcript] = []
    notes: list[Note] = []
    """Harmless: passed over on purpose."""
    problems: list[Note] = []
    """Unreadable input, which should fail a command."""

    def about(self, transcript: Transcript, text: str) -> Note:
        """A note that says which transcript it concerns, where the source holds several."""
        return Note(transcript.source, f"{transcript.id}: {text}" if len(self.transcripts) > 1 else text)
