"""Marks where long work may be held up or stopped. Whoever runs the work decides which; by default, neither.

Every loop whose length a client chooses must come to one often. `Message.derive` and the tokenizer each have one, on
the path that finds nothing remembered, so most loops need none of their own, and warm work meets none.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

on_pause: ContextVar[Callable[[], None] | None] = ContextVar("on_pause", default=None)


def pause() -> None:
    """Lets other work go first. It may raise, so call it with no lock held and nothing shared half changed."""
    if action := on_pause.get():
        action()


def pausing(items: Iterable[Item]) -> Iterator[Item]:
    """Yields the items, with a pause before each."""
    for item in items:
        pause()
        yield item
