"""The process's own log: for people, or one JSON object a line. A line about a run carries the run's id."""

import json
import logging
from datetime import UTC, datetime

from optio.domain.values import instant
from optio.domain.workflows import CURRENT_RUN
from optio.settings import Settings


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        about = f" [task {run_id}]" if (run_id := _run_id(record)) else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{about}: {record.message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": instant(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "runId": _run_id(record),
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in fields.items() if value}, default=str)


def _run_id(record: logging.LogRecord) -> object:
    return getattr(record, "run_id", None) or CURRENT_RUN.get(None)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("optio").setLevel(settings.log_level.upper())
