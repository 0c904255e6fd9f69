"""Says where an engine's models, stores and policies are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

OnCount = Callable[[str, Mapping[str, float]], None]


def default_data_dir() -> Path:
    return platformdirs.user_data_path("context-mode", appauthor=False)


@dataclass(frozen=True)
class Config:
    data_dir: Path = field(default_factory=default_data_dir)
    upstream: str | None = None
    routes: Path | None = None
    window: int | None = None
    policies: Path | None = None
    redis_url: str | None = field(default=None, repr=False)
    chroma_url: str | None = field(default=None, repr=False)
    timeout: float = 600
    stall_timeout: float = 120
    shadow: bool = False
    """Every request that would be managed is in mode `shadow`, whatever it asks for."""
    calls_models: bool = True
    """False keeps the engine off the network: summaries are extractive and vectors are local."""
    only_inspects: bool = False
    """The server was started only to show what is stored."""
    client_limit: int | None = None
    """The size at which the client's own settings make it compact, for the cost without the proxy."""
    caches_vectors: bool = True
    """False keeps recall's vectors out of embedded Chroma, so that only documents start one."""
    on_count: OnCount | None = None
    """It is given a session's id, and what a request or a summary call adds to its totals."""
