"""The agent's to-do list in its newest state, whether a call sends the whole list or changes one item."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from context_mode.context.agent.steps import Step
from context_mode.context.speakers.markup import blocks_in
from context_mode.formats.message import Message, valid_text
from context_mode.text.lines import one_line

_LIST_NAME = re.compile(r"todo|(?:^|_)plan$|task_?(?:list|progress|tracker)|checklist", re.IGNORECASE)
_ITEM_TOOL = re.compile(r"task_?(create|update)", re.IGNORECASE)
_CHECKBOX = re.compile(r"^[ \t]*+(?:[-*] |\d+\. )?\[([ xX~-])\] +(.+)", re.MULTILINE)
_ITEM_NUMBER = re.compile(r"#(\w+)")
_TEXT_KEYS = ("content", "step", "title", "subject", "task", "text", "description")
_STATUS_KEYS = ("status", "state", "done", "completed")
_BOXES = {" ": "pending", "x": "done", "X": "done"}
_CLOSED = frozenset({"done", "completed", "cancelled"})


class Item(NamedTuple):
    text: str
    status: str

    @property
    def is_open(self) -> bool:
        return self.status not in _CLOSED


@dataclass
class Todos:
    items: dict[str, Item] = field(default_factory=dict)
    """By id, or by text where there is none. An id that later calls need begins with `#`."""
    steps: set[Step] = field(default_factory=set)
    """Those that did nothing but keep the list."""


def todos_after(steps: Iterable[Step], messages: Sequence[Message]) -> Todos:
    """An agent that has no tool for its list may write it as a checklist, in the reply that makes a call."""
    todos = Todos()
    for step in steps:
        reply = messages[step.position - 1]
        if not todos.steps and "[" in reply.text and len(written := _checklist(_prose_of(reply))) > 1:
            todos.items = _merged({}, written)
        if (items := _changed(todos.items, step)) is not None and step.went_through:
            todos.items = items
            if _ITEM_TOOL.fullmatch(step.tool) or _LIST_NAME.search(step.tool):
                todos.steps.add(step)
    return todos


def _prose_of(reply: Message) -> str:
    """A checklist inside a written call may be a file's text."""
    return reply.text[: next((block.span.start for block in blocks_in(reply)), None)] * (reply.role == "assistant")


def _changed(items: dict[str, Item], step: Step) -> dict[str, Item] | None:
    arguments = step.arguments if isinstance(step.arguments, dict) else {}
    if _ITEM_TOOL.fullmatch(step.tool):
        created = _ITEM_NUMBER.search(step.output.opening)
        number = arguments.get("taskId") or (created and created[1])
        return _merged(items, [arguments | {"id": f"#{number}"}]) if number else None
    if (records := list(_records(step))) and (merged := _merged(items if arguments.get("merge") else {}, records)):
        return merged
    is_emptied = any(value == [] and _LIST_NAME.search(key) for key, value in arguments.items())
    return {} if is_emptied else None


def _records(step: Step) -> Iterator[dict[str, Any]]:
    """The objects of a list, or the lines of a checklist, under a tool or a key that is named for a to-do list."""
    arguments = step.arguments if isinstance(step.arguments, list) else [step.arguments]
    for argument in arguments:
        for name, value in argument.items() if isinstance(argument, dict) else [("", argument)]:
            if not _LIST_NAME.search(name) and not _LIST_NAME.search(step.tool):
                continue
            if isinstance(value, str):
                yield from _checklist(value)
            elif isinstance(value, list):
                yield from (record for record in value if isinstance(record, dict))


def _checklist(text: str) -> list[dict[str, Any]]:
    return [{"text": item, "status": _BOXES.get(box, "in_progress")} for box, item in _CHECKBOX.findall(text)]


def _status(record: dict[str, Any]) -> str:
    status = next((record[key] for key in _STATUS_KEYS if record.get(key) is not None), "")
    return "done" if status is True else "pending" if status is False else valid_text(one_line(str(status)))


def _merged(items: dict[str, Item], records: Iterable[dict[str, Any]]) -> dict[str, Item]:
    for record in records:
        text = next((valid_text(" ".join(str(record[key]).split())) for key in _TEXT_KEYS if record.get(key)), "")
        key = valid_text(str(record.get("id") or text))
        old = items.get(key, Item("", "pending"))
        # An update may describe an item further without renaming it.
        is_renamed = text and (not old.text or any(record.get(name) for name in _TEXT_KEYS[:-1]))
        items[key] = Item(text if is_renamed else old.text, _status(record) or old.status)
        if items[key].status == "deleted" or not items[key].text:
            del items[key]
    return items
