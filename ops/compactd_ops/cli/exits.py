"""What the command's exit code means."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # some or all of the work failed; standard error names each part
    USAGE = 2  # a flag, a setting or the installation is wrong, and nothing was done
    UNAVAILABLE = 3  # Redis or the service did not answer
    INTERRUPTED = 130  # as a shell reports SIGINT
    PIPE_CLOSED = 141  # as a shell reports SIGPIPE
