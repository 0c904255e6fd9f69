"""The name of each thing that the proxy does when it cannot do what it meant to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from pathlib import Path
from traceback import extract_tb

from context_mode.errors import ContextModeError, DamagedRecordError, EmbedderError, StoreError

log = logging.getLogger(__name__)


class Fallback(StrEnum):
    """Shown in `X-Context-Degraded`, logged and counted. `docs/operations.md` explains each."""

    STORE_UNAVAILABLE = auto()
    RECORD_DAMAGED = auto()
    VECTORS_UNAVAILABLE = auto()
    EMBEDDER_FAILED = auto()
    KNOWLEDGE_UNAVAILABLE = auto()
    SUMMARY_FAILED = auto()
    SUMMARY_REJECTED = auto()
    SUMMARY_LATE = auto()
    HISTORY_REWRITTEN = auto()
    RECALL_FAILED = auto()
    REWRITE_FAILED = auto()
    WINDOW_UNKNOWN = auto()
    OVERFLOW_REFITTED = auto()
    MAX_TOKENS_LOWERED = auto()
    MESSAGE_EXCERPTED = auto()
    ATTACHMENTS_LEFT_OUT = auto()
    PINS_LEFT_OUT = auto()
    CHECKPOINT_LOST = auto()
    MODEL_FALLBACK = auto()
    FIXED_REPLY = auto()
    REASONING_LEFT_OUT = auto()
    TOOLS_LEFT_OUT = auto()
    ADDITION_REFUSED = auto()
    HISTORY_NOT_MANAGED = auto()
    HISTORY_UNMATCHED = auto()
    SHADOW_SKIPPED = auto()


class Fallbacks(set[Fallback]):
    """Those that one request has taken."""

    @contextmanager
    def on_failure(self, fallback: Fallback = Fallback.STORE_UNAVAILABLE) -> Iterator[None]:
        """If a store or an embedder fails, the rest of the block is skipped and the request goes on."""
        try:
            yield
        except DamagedRecordError:
            self.add(Fallback.RECORD_DAMAGED)
        except EmbedderError:
            self.add(Fallback.EMBEDDER_FAILED)
        except StoreError:
            self.add(fallback)

    @contextmanager
    def on_bug(self, fallback: Fallback) -> Iterator[None]:
        try:
            yield
        except ContextModeError:
            raise
        except Exception as error:  # noqa: BLE001 - the boundary that keeps our own bugs from failing a request
            log_bug(error)
            self.add(fallback)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(map(str, self)))


def log_bug(error: BaseException) -> None:
    """Logs where it happened but not its message, which may quote a conversation."""
    frames = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in extract_tb(error.__traceback__)]
    log.error("bug", extra={"fields": {"error": type(error).__name__, "at": ">".join(frames[-8:])}})
