"""Keeps what one run's proxy counted. The store cannot say, since it is shared and a session may be resumed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Entry = tuple[str, Mapping[str, float]]


@dataclass(frozen=True)
class Ledger:
    """A file with a line for each request and summary call, so that several workers can add to it."""

    path: Path

    def add(self, session: str, counters: Mapping[str, float]) -> None:
        # A full disk must not cost the session its record.
        with suppress(OSError), self.path.open("a") as file:
            file.write(json.dumps([session, counters]) + "\n")

    def entries(self) -> list[Entry]:
        entries = []
        with suppress(FileNotFoundError, json.JSONDecodeError), self.path.open() as file:
            for session, counters in map(json.loads, file):
                entries.append((session, counters))
        return entries
