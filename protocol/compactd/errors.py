"""Everything that compactd raises.

CompactdError
├── InvalidRequest       a malformed request, session id or wire message
│   └── LimitExceeded    past a stated limit of size, count or nesting
├── InvalidPolicy
├── InvalidSetting       a URL, a summarizer name, a missing extra
├── ContextOverflow      the request cannot be made to fit
├── NotOverflow          `recover` was given an error that it cannot mend
├── UnknownHandle
├── CannotUndo
├── Unavailable          the service is needed and did not answer
└── UnsupportedVersion   data or a peer from a newer release
"""


class CompactdError(Exception):
    """The base of every compactd error."""


class InvalidRequest(CompactdError):
    """The request is malformed. The message names the field."""


class LimitExceeded(InvalidRequest):
    """The request is past a stated limit."""


class InvalidPolicy(CompactdError):
    """A policy field has a value that cannot work."""


class InvalidSetting(CompactdError):
    """A URL, a summarizer name or another setting cannot be used."""


class ContextOverflow(CompactdError):
    """The request cannot fit without breaking a promise. The message names the part that is too big."""


class NotOverflow(CompactdError):
    """The provider's error is not one that a smaller request would mend."""


class UnknownHandle(CompactdError):
    """The session holds nothing under this handle."""


class CannotUndo(CompactdError):
    """There is no rewrite to undo, or the earlier view no longer fits."""


class Unavailable(CompactdError):
    """The service did not answer, and this process cannot stand in for it."""


class UnsupportedVersion(CompactdError):
    """Stored data or a wire message comes from a newer release."""
