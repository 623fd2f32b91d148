"""The file contents, errors and names that the agent is still using, carried through a rewrite.

Everything here judges by what calls and results contain, never by a tool's name.
"""

from .calls import Deed, deed, files_named
from .selection import WorkingSet

__all__ = ["Deed", "WorkingSet", "deed", "files_named"]
