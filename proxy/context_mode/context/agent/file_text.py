"""Works out a file's newest state from the steps that read, wrote and edited it.

An edit is merged only where its old text stands exactly once. Any other is quoted apart, so nothing is made up.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from context_mode.context.agent.files import Touched
from context_mode.context.agent.steps import Step
from context_mode.context.speakers.output import leaves

# A result of fewer lines than this, such as "unchanged since your last read", is a remark about the file.
REMARK_LINES = 3

_LINE_NUMBER = re.compile(r"^ *\d+(?:[→\t]|: | ?\| )", re.MULTILINE)
_OLD_KEY = re.compile(r"old_?(?:string|str|text)", re.IGNORECASE)
_CONTENT_KEY = re.compile(r"contents?|file_text|text")
_SEARCH_AND_REPLACE = re.compile(r"^[<-]{5,9} SEARCH\n(.*?)^={5,9}\n(.*?)^[>+]{5,9} REPLACE", re.DOTALL | re.MULTILINE)
_PATCH_SECTION = re.compile(r"^\*\*\* (Add|Update) File: (.+)\n((?:(?!\*\*\* ).*\n)*)", re.MULTILINE)
_HUNK_START = re.compile(r"^@@.*\n", re.MULTILINE)


class FileEdit(NamedTuple):
    old: str | None
    """None if the new text is the whole file."""
    new: str
    everywhere: bool = False


@dataclass
class _Part:
    label: str
    text: str
    call: tuple[str, ...] = ()
    edited_at: int = 0


def newest_text(path: str, steps: Sequence[tuple[Step, Touched]]) -> str:
    """Returns what the steps show of the file, each part under a label. It is empty if they show nothing."""
    parts: list[_Part] = []
    for step, touched in steps:
        if not any(is_same_file(path, changed) for changed in touched.changed):
            parts = _after_read(parts, step) if touched.says_all else parts
        elif edits := list(_edits(step, path)):
            for edit in edits:
                parts = _after_edit(parts, edit, step.position)
        elif parts:
            parts.append(_Part(f"changed after this by {step.call_line} in message {step.position + 1}", ""))
    merged = ", with your edits up to message {} merged in"
    labels = (part.label + (merged.format(part.edited_at + 1) if part.edited_at else "") for part in parts)
    return "\n".join(f"--- {path}: {label}\n{part.text}" for label, part in zip(labels, parts, strict=True))


def is_same_file(path: str, other: str) -> bool:
    """Says whether two paths name one file. One call may give the whole path, and the next a shorter one."""
    shorter, longer = sorted((path.removeprefix("./"), other.removeprefix("./")), key=len)
    return shorter == longer or longer.endswith(f"/{shorter}")


def reads_whole(step: Step) -> bool:
    """Says whether a read asked for all of its file, and got more than a remark."""
    if step.output.text.count("\n") + 1 < REMARK_LINES:
        return False
    if step.is_shell:
        return step.command.split()[:-1] == ["cat"]
    return not any(str(value).isdecimal() for _, value, _ in leaves(step.arguments))


def _after_read(parts: list[_Part], step: Step) -> list[_Part]:
    text, number = _unnumbered(step.output.text) + "\n", step.position + 1
    if reads_whole(step):
        return [_Part(f"as read in message {number}", text, step.call)]
    if parts and text.count("\n") < REMARK_LINES:
        return parts
    others = [part for part in parts if part.call != step.call and not (part.text and part.text in text)]
    return [*others, _Part(f"as {step.call_line} showed it in message {number}", text, step.call)]


def _after_edit(parts: list[_Part], edit: FileEdit, position: int) -> list[_Part]:
    if edit.old is None:
        return [_Part(f"as you wrote it in message {position}", edit.new)]
    is_merged = False
    for part in parts if edit.old else ():
        if (count := part.text.count(edit.old)) == 1 or (count and edit.everywhere):
            part.text, part.edited_at, is_merged = part.text.replace(edit.old, edit.new), position, True
    label = f"only the new text of your edit in message {position}; what it replaced may still stand above"
    return parts if is_merged else [*parts, _Part(label, edit.new)]


def _unnumbered(text: str) -> str:
    """Returns a listing without its line numbers, which take a fifth of it, and which an edit makes wrong."""
    plain, numbered = _LINE_NUMBER.subn("", text)
    return plain if 2 * numbered > text.count("\n") else text


def _edits(step: Step, path: str) -> Iterator[FileEdit]:
    for key, value, holder in leaves(step.arguments):
        if not isinstance(value, str):
            continue
        if _OLD_KEY.fullmatch(key) and isinstance(new := holder.get(f"new{key[3:]}"), str):
            yield FileEdit(value, new, bool(holder.get("replace_all") or holder.get("replaceAll")))
        elif "*** Begin Patch" in value:
            yield from _patch_edits(value, path)
        elif blocks := _SEARCH_AND_REPLACE.findall(value):
            yield from (FileEdit(old, new) for old, new in blocks)
        elif _CONTENT_KEY.fullmatch(key) and not re.search("insert|append", f"{step.tool} {step.command}"):
            yield FileEdit(None, value)


def _patch_edits(patch: str, path: str) -> Iterator[FileEdit]:
    for verb, patched, body in _PATCH_SECTION.findall(patch):
        for hunk in filter(None, _HUNK_START.split(body)) if is_same_file(path, patched.strip()) else ():
            lines = hunk.splitlines()
            old, new = ("\n".join(line[1:] for line in lines if line[:1] != sign) for sign in "+-")
            yield FileEdit(None if verb == "Add" else old, new)
