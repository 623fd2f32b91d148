"""Takes apart a note that came back as history, so that a new note can carry on from it.

That happens when a caller stores the view in place of its history, and no host knows what lay behind it.
"""

from typing import NamedTuple

from compactd_service.engine.draft import Draft
from compactd_service.engine.words import INTRODUCTION, WORDS_MARK, holds_note, paragraphs_of_note
from compactd_service.formats.parts import Kind, Part


class Paragraph(NamedTuple):
    position: int
    """Of the message's part that it comes from."""
    part: Part

    @property
    def is_summary(self) -> bool:
        return self.part.text.startswith("<compactd:summary ")


class StoredNote(NamedTuple):
    before: dict[int, Part]
    """By position: what is left of a message that the note was joined to."""
    paragraphs: list[Paragraph]
    """People's words and summaries, in order. The working set is out of date, and is left out."""


def stored_notes(draft: Draft) -> set[int]:
    """Among the collapsed messages. Unless the history opens as a view does, a likeness is only that."""
    history, rounds = draft.branch.history, draft.rounds
    found = {index for index in range(draft.collapsed) if rounds.facts[index].is_note}
    opening = (part for index in found if index < rounds.opening for part in draft.desk.parts(history[index]))
    return found if any(INTRODUCTION in part.text for part in opening) else set()


def taken_apart(parts: list[Part]) -> StoredNote:
    note, has_begun = StoredNote({}, []), False
    for position, whole in enumerate(parts):
        is_split = whole.kind is Kind.TEXT and holds_note(whole.text)
        for part in (
            [Part(Kind.TEXT, text) for text in paragraphs_of_note(whole.text)] if is_split else [whole]
        ):
            has_begun = has_begun or (is_split and holds_note(part.text))
            if not has_begun:
                note.before[position] = part
            elif is_split and part.text.startswith(WORDS_MARK):
                note.paragraphs.append(
                    Paragraph(position, Part(Kind.TEXT, part.text.removeprefix(WORDS_MARK)))
                )
            elif not part.text.startswith(("<compactd:note>", "<compactd:working-set ")):
                note.paragraphs.append(Paragraph(position, part))
    return note
