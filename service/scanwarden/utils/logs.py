"""JSON logs on stderr that never contain a patient identifier."""

import logging
import re
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import structlog
from structlog.typing import EventDict, WrappedLogger

_threshold = logging.WARNING


def configure_logging(level: str) -> None:
    """Set the log `level` and silence other loggers. Never call this when used as a library."""
    global _threshold
    _threshold = logging.getLevelNamesMapping()[level.upper()]
    # The DICOM libraries quote header values, names included, in their logs and warnings.
    logging.disable()
    warnings.simplefilter("ignore")


def _filter_by_level(_: WrappedLogger, level: str, event: EventDict) -> EventDict:
    if logging.getLevelNamesMapping()[level.upper()] < _threshold:
        raise structlog.DropEvent
    return event


def _describe_error(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Log `error=` as its type and stack. Its message is omitted because it may quote a header."""
    error = event.get("error")
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["error"] = type(error).__name__
        event["stack"] = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
        # A worker's traceback arrives as the text of the cause.
        remote = re.findall(r'File "(?:[^"]*/)?(\w+\.py)", line (\d+)', str(error.__cause__))
        event["stack"] += [f"{name}:{line}" for name, line in remote]
        if isinstance(error, OSError):
            event["cause"] = error.strerror
    return event


class _BestEffortLogger(structlog.WriteLogger):
    """Ignores write errors, so that a full disk does not stop the thread that frees space."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    info = warning = error = msg


log = structlog.wrap_logger(
    _BestEffortLogger(sys.stderr),
    processors=[
        _filter_by_level,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        _describe_error,
        structlog.processors.JSONRenderer(),
    ],
)
