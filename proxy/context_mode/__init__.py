"""A drop-in OpenAI-compatible proxy that keeps long conversations inside the window.

The two names here are the whole public Python interface. They load on first use, so that commands start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["ContextManager", "ContextModeError"]

if TYPE_CHECKING:
    from context_mode.errors import ContextModeError
    from context_mode.manager import ContextManager
else:

    def __getattr__(name: str) -> object:
        homes = {"ContextManager": "manager", "ContextModeError": "errors"}
        if name not in homes:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{homes[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
