"""Structured logs. They hold ids and the kinds of errors, and never conversation text or a password."""

import logging
import sys
import traceback

import structlog


def configure(as_json: bool, level: int = logging.INFO) -> None:
    renderer = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
    )
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    logging.basicConfig(handlers=[_LibraryLogs()], level=logging.WARNING, force=True)


class _LibraryLogs(logging.Handler):
    """Other libraries put requests and errors' messages into their arguments, so those are left out."""

    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, object] = {"library": record.name}
        if error := record.exc_info and record.exc_info[1]:
            fields |= {"error": type(error).__name__, "where": where_raised(error)}
        event = record.getMessage() if record.name.startswith("compactd") else str(record.msg)
        structlog.get_logger().log(record.levelno, event.partition("\n")[0], **fields)


def where_raised(error: BaseException) -> list[str]:
    """A traceback without the error's message, which may quote a request."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    return [f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames]
