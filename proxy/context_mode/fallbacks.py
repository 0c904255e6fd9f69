"""Names each thing that the proxy does when it cannot do what it meant to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from pathlib import Path
from traceback import extract_tb

from context_mode.errors import ContextModeError, DamagedRecordError, EmbedderError, StoreError

log = logging.getLogger(__name__)


class Fallback(StrEnum):
    """Its name is shown in `X-Context-Degraded`, logged and counted. Pages and commands also give its meaning."""

    meaning: str

    def __new__(cls, name: str, meaning: str = "") -> "Fallback":
        member = str.__new__(cls, name)
        member._value_, member.meaning = name, meaning
        return member

    STORE_UNAVAILABLE = auto(), "Redis or SQLite did not answer, so the prompt was built from the request alone."
    RECORD_DAMAGED = auto(), "A stored record could not be read, so it was ignored."
    VECTORS_UNAVAILABLE = auto(), "Chroma did not answer, so recall embedded again, and documents went by words."
    EMBEDDER_FAILED = auto(), "The embedder failed, so the search went by words alone."
    KNOWLEDGE_UNAVAILABLE = auto(), "The documents could not be searched, so the model got no passages."
    SUMMARY_FAILED = auto(), "The summariser failed, so the summary only quotes the conversation."
    SUMMARY_REJECTED = auto(), "The summariser's reply was of no use, so the summary only quotes the conversation."
    SUMMARY_LATE = auto(), "The summariser missed its deadline, so the summary only quotes the conversation."
    HISTORY_REWRITTEN = (
        auto(),
        "The client rewrites its history on every turn, so the summary only quotes the conversation.",
    )
    RECALL_FAILED = auto(), "A bug in the proxy stopped recall, so nothing was recalled."
    REWRITE_FAILED = auto(), "A bug in the proxy stopped the rewrite, so the request was left as it came."
    WINDOW_UNKNOWN = auto(), "The model's window is not known, so nothing was cut to fit it. Set --window."
    OVERFLOW_REFITTED = auto(), "The model refused the prompt as too long, so a shorter one was sent."
    MAX_TOKENS_LOWERED = auto(), "The limit on the answer's length left no room for the prompt, so it was lowered."
    MESSAGE_EXCERPTED = auto(), "A message was too large to send whole, so the model got an excerpt."
    ATTACHMENTS_LEFT_OUT = auto(), "The body was refused as too large, so the oldest images and files were left out."
    PINS_LEFT_OUT = auto(), "The operator's or a checkpoint's pins did not all fit, so some were not sent."
    CHECKPOINT_LOST = auto(), "The checkpoint that this conversation resumed is gone from the store."
    MODEL_FALLBACK = auto(), "The model was busy or failed, so the route's next model was asked."
    FIXED_REPLY = auto(), "The model gave no answer, so the client got the policy's fixed reply."
    REASONING_LEFT_OUT = auto(), "The model refused its earlier reasoning, so the prompt was sent again without it."
    TOOLS_LEFT_OUT = auto(), "The model cannot have a provider's built-in tool, and was told that it lacks it."
    ADDITION_REFUSED = auto(), "The server refused a field that the proxy added, so it was sent again without it."
    HISTORY_NOT_MANAGED = auto(), "The provider holds the history. To manage it, have the client send it whole."
    HISTORY_UNMATCHED = auto(), "The messages did not match the stored history, so they were sent without it."
    SHADOW_SKIPPED = auto(), "Too many requests were waiting for their trial in shadow mode, so this one got none."


class Fallbacks(set[Fallback]):
    """Holds the fallbacks that one request has taken."""

    @contextmanager
    def on_failure(self, fallback: Fallback = Fallback.STORE_UNAVAILABLE) -> Iterator[None]:
        """Skips the rest of the block if a store or an embedder fails, and notes that."""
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
