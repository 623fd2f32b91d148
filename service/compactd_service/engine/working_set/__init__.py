"""The file contents, errors and names that the agent is still using, carried through a rewrite.

Everything here judges by what calls and results contain, never by a tool's name.
"""

from .calls import edits_files, files_named
from .selection import WorkingSet

__all__ = ["WorkingSet", "edits_files", "files_named"]
