"""Reads recorded sessions. `find` turns paths into sources, and `read` turns a source into transcripts."""

from compactd_ops.transcripts.reader import read
from compactd_ops.transcripts.records import Call, Compaction, Note, Reading, Transcript
from compactd_ops.transcripts.sources import Source, find

__all__ = ["Call", "Compaction", "Note", "Reading", "Source", "Transcript", "find", "read"]
