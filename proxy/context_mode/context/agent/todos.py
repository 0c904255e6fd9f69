"""Works out an agent's to-do list in its newest state, whether a call sends the whole list or changes one item."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from context_mode.context.agent.steps import Step
from context_mode.formats.message import valid_text

_LIST_NAME = re.compile(r"todo|(?:^|_)plan$|task_?(?:list|progress|tracker)|checklist", re.IGNORECASE)
_ITEM_TOOL = re.compile(r"task_?(create|update)", re.IGNORECASE)
_CHECKBOX = re.compile(r"^[ \t]*+(?:[-*] |\d+\. )?\[([ xX~-])\] +(.+)", re.MULTILINE)
_TEXT_KEYS = ("content", "step", "title", "subject", "task", "text", "description")
_STATUS_KEYS = ("status", "state", "done", "completed")
_STATUSES = {" ": "pending", "False": "pending", "~": "in_progress", "-": "in_progress"}
_STATUSES |= dict.fromkeys(["x", "X", "True"], "done")


def keeps_todos(step: Step) -> bool:
    """Says whether the step did nothing but keep the list."""
    sends_list = _LIST_NAME.search(step.tool) and list(_lists(step))
    return bool(sends_list or _ITEM_TOOL.fullmatch(step.tool)) and step.went_through


def todo_lines(steps: Iterable[Step]) -> list[str]:
    """Returns a line for each item: its number if later calls need one, its text and its status."""
    items: dict[str, dict[str, Any]] = {}
    has_tool = False
    for step in steps:
        has_tool |= keeps_todos(step)
        # An agent with no tool for its list may write it in a reply. Inside a written call, it may be a file's text.
        if not has_tool and len(written := _checklist(re.split("```|<", step.caller.text, maxsplit=1)[0])) > 1:
            items = {record["text"]: record for record in written}
        arguments = step.arguments if isinstance(step.arguments, dict) else {}
        if _ITEM_TOOL.fullmatch(step.tool) and step.went_through:
            created = re.search(r"#(\w+)", step.output.text[:200])
            if number := arguments.get("taskId") or (created and created[1]):
                _update(items, f"#{number}", arguments)
            continue
        for records in (each for each in _lists(step) if step.went_through):
            items = items if arguments.get("merge") else {}
            for place, record in enumerate(records, len(items)):
                _update(items, str(record.get("id") or f"item {place}"), record)
    return list(filter(None, map(_line, items, items.values())))


def _lists(step: Step) -> Iterator[list[dict[str, Any]]]:
    """Yields the arrays of objects, or the checklists, under a tool or a key that is named for a to-do list."""
    for argument in step.arguments if isinstance(step.arguments, list) else [step.arguments]:
        for name, value in argument.items() if isinstance(argument, dict) else [("", argument)]:
            if not _LIST_NAME.search(name) and not _LIST_NAME.search(step.tool):
                continue
            if isinstance(value, str) and (records := _checklist(value)):
                yield records
            elif isinstance(value, list) and (value or _LIST_NAME.search(name)):
                yield from [value] if all(isinstance(record, dict) for record in value) else ()


def _update(items: dict[str, dict[str, Any]], key: str, record: dict[str, Any]) -> None:
    # Under a strict schema, a model sends a null for each field that it does not change.
    items.setdefault(key, {}).update((name, value) for name, value in record.items() if value not in (None, ""))


def _checklist(text: str) -> list[dict[str, Any]]:
    return [{"text": item, "status": box} for box, item in _CHECKBOX.findall(text)]


def _line(key: str, record: dict[str, Any]) -> str:
    text = next((str(record[name]) for name in _TEXT_KEYS if record.get(name)), "")
    status = next((str(record[name]) for name in _STATUS_KEYS if name in record), "pending")
    line = f"{key if key.startswith('#') else ''} {text} [{_STATUSES.get(status, status)}]"
    return valid_text(" ".join(line.split())) if text and status != "deleted" else ""
