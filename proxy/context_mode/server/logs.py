"""Logs each event on one line, as `key=value` text or JSON. No event holds a key or a message's text."""

import json
import logging
import re
from datetime import UTC, datetime

_BARE = re.compile(r"[\w.,:~>/-]+")
# WebSockets are refused on purpose, and uvicorn's advice to install a library for them would mislead.
_UPGRADE_WARNINGS = ("Unsupported upgrade request", "No supported WebSocket library")
# uvicorn is handed a failed start as the text of its traceback.
_FAILED_START = re.compile(r"Traceback .*\ncontext_mode\.[\w.]+Error: ([^\n]+)", re.DOTALL)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event, fields = record.levelname.lower(), record.getMessage().strip(), getattr(record, "fields", {})
        if failed := _FAILED_START.fullmatch(event):
            event = failed[1]
        if record.exc_info and record.exc_info[0]:
            fields = fields | {"error": record.exc_info[0].__name__}
        if self._as_json:
            return json.dumps({"time": moment, "level": level, "event": event, **fields})
        pairs = (f"{name}={_quoted(str(value))}" for name, value in fields.items() if value != "")
        return " ".join([moment, level, event, *pairs])


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def configure_logs(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    handler.addFilter(lambda record: not str(record.msg).startswith(_UPGRADE_WARNINGS))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("context_mode").setLevel(logging.INFO)
