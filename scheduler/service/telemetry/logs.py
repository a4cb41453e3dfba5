"""Logs on standard error: a JSON object on each line, or plain columns on a terminal."""

import logging
import sys
import threading
from typing import cast

import msgspec
import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor, WrappedLogger


def make_logger(level: str) -> FilteringBoundLogger:
    shared: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    sink: object
    processors: list[Processor]
    if sys.stderr.isatty():
        # Values are shown with `repr`, which spells out control characters. Tracebacks show no locals.
        plain = structlog.dev.plain_traceback
        renderer = structlog.dev.ConsoleRenderer(repr_native_str=True, sort_keys=False, exception_formatter=plain)
        sink, processors = structlog.WriteLogger(sys.stderr), [*shared, renderer]
    else:
        sink, processors = (
            structlog.BytesLogger(sys.stderr.buffer),
            [*shared, structlog.processors.format_exc_info, _as_json],
        )
    wrapper = structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()])
    return cast(FilteringBoundLogger, structlog.wrap_logger(sink, processors, wrapper).bind())


def capture_library_output(log: FilteringBoundLogger) -> None:
    """asyncio, uvloop and the interpreter itself would print raw tracebacks between our lines."""
    logging.basicConfig(handlers=[_Forwarder(log)], force=True)
    logging.captureWarnings(True)
    interpreter = logging.getLogger("python")
    sys.unraisablehook = lambda lost: interpreter.error(lost.err_msg or "Exception ignored", exc_info=lost.exc_value)
    threading.excepthook = lambda lost: interpreter.error("Exception in a thread", exc_info=lost.exc_value)


class _Forwarder(logging.Handler):
    def __init__(self, log: FilteringBoundLogger) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        write = self._log.error if record.levelno >= logging.ERROR else self._log.warning
        write("library message", logger=record.name, message=record.getMessage(), exc_info=record.exc_info)


def _as_json(logger: WrappedLogger, method: str, entry: EventDict) -> bytes:
    return msgspec.json.encode(entry, enc_hook=str)
