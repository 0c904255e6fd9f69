"""Finds the files that an agent's steps changed or read, and works out each one's newest state.

An edit is merged only where its old text stands exactly once. Any other is quoted apart, so nothing is made up.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from context_mode.context.agent.steps import Step
from context_mode.context.speakers.output import leaves
from context_mode.text.languages import Cue, has_cue
from context_mode.text.literals import is_path
from context_mode.text.pauses import pausing

LONGEST_COMMAND = 2000
LONGEST_ERROR_LINES = 12
# A result of fewer lines than this, such as "unchanged since your last read", is a remark about the file.
REMARK_LINES = 3

_EDITS = "write|edit|create|replace|insert|append|update|modify|delete|remove|move|rename|save|patch|applydiff"
_FILLERS = "multi|notebook|str|undo|search|find|and|apply|content|fs"
_EDITING_TOOL = re.compile(rf"(?=.*(?:{_EDITS}))(?:.*file.*|(?:{_EDITS}|{_FILLERS})+)")
_READING_TOOL = re.compile(rf"(?=.*(?:read|view|open))(?:.*file.*|(?:read|view|open|{_FILLERS})+)")
_PATH_OR_ASIDE = re.compile(r"\S*[/.\\]\w\S*|[(.!。].*")
_PATH_KEY = re.compile(r"(?:\w*_)?(?:paths?|files?|filename|filepath)", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)(?:\\n|$)", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?(\w+)['\"]?(.*)(?s:.*?)(?:^\1$|\Z)", re.MULTILINE)
_READERS = frozenset({"cat", "head", "tail", "nl", "less", "sed"})
_WRITERS = frozenset({"tee", "touch", "rm", "mv"})
# Parsing a script is slow, and most have none of these.
_MAY_TOUCH = re.compile(rf"\b(?:{'|'.join(sorted(_READERS | _WRITERS))}|cp)\b|>")
_LINE_NUMBER = re.compile(r"^ *\d+(?:[→\t]|: | ?\| )", re.MULTILINE)
_OLD_KEY = re.compile(r"old_?(?:string|str|text)", re.IGNORECASE)
_SEARCH_AND_REPLACE = re.compile(r"^[<-]{5,9} SEARCH\n(.*?)^={5,9}\n(.*?)^[>+]{5,9} REPLACE", re.DOTALL | re.MULTILINE)
_PATCH_SECTION = re.compile(r"^\*\*\* (Add|Update) File: (.+)\n((?:(?!\*\*\* ).*\n)*)", re.MULTILINE)


class Touched(NamedTuple):
    changed: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    says_all: bool = False
    """The step did nothing else, so the lists of files tell all of it."""


@dataclass(eq=False)
class File:
    """Holds the steps that touched one file. Its path is the longest by which they name it."""

    path: str
    steps: list[tuple[Step, Touched]] = field(default_factory=list)
    last_use: int = 0
    last_edit: int = 0


@dataclass
class _FilePart:
    label: str
    text: str
    call: tuple[str, ...] = ()
    edits: str = ""


def files_of(steps: Iterable[Step]) -> list[File]:
    by_name: dict[str, list[File]] = defaultdict(list)
    for step in pausing(steps):
        touched = touched_by(step)
        for path in dict.fromkeys((*touched.changed, *touched.read)):
            namesakes = by_name[path.rpartition("/")[2]]
            if not (file := next((each for each in namesakes[::-1] if _is_same_file(each.path, path)), None)):
                namesakes.append(file := File(path))
            file.steps.append((step, touched))
            file.path, file.last_use = max(file.path, path, key=len), step.position
            file.last_edit = step.position if path in touched.changed else file.last_edit
    return [file for files in by_name.values() for file in files]


def touched_by(step: Step) -> Touched:
    """Returns the files that a step changed or read: none, if its result reports a failure or a refusal."""
    named, output = _named_by(step), step.output
    if not (named.changed or named.read):
        return Touched()
    opening = "".join(output.first_lines[:1])[:200] if named.says_all and named.changed else ""
    if opening and has_cue(_PATH_OR_ASIDE.sub("", opening), Cue.NEGATION):
        return Touched()  # "It was not applied", in words that no pattern knows.
    # A log may open with an error, and a reader's own errors are short.
    is_long_read = named.says_all and named.read and output.text.count("\n") > LONGEST_ERROR_LINES
    is_log = is_long_read and not (step.result.failed or output.exit_code or step.refusal)
    return named if is_log or step.went_through else Touched()


def reads_whole(step: Step) -> bool:
    """Says whether a read asked for all of its file, and got more than a remark."""
    has_range = any(str(value).isdecimal() for _, value, _ in leaves(step.arguments))
    asks_for_all = step.command.split()[:-1] == ["cat"] if step.is_shell else not has_range
    return asks_for_all and step.output.text.count("\n") + 1 >= REMARK_LINES


def newest_text(file: File, stop: int) -> str:
    """Returns what the steps before `stop` show of the file, each part under a label."""
    parts: list[_FilePart] = []
    for step, touched in (each for each in file.steps if each[0].position < stop):
        if not any(_is_same_file(file.path, changed) for changed in touched.changed):
            parts = _after_read(parts, step) if touched.says_all else parts
        elif edits := list(_edits(step, file.path)):
            for edit in edits:
                parts = _after_edit(parts, step.position, *edit)
        elif parts:
            parts.append(_FilePart(f"changed after this by {step.call_line} in message {step.position + 1}", ""))
    return "\n".join(f"--- {file.path}: {part.label}{part.edits}\n{part.text}" for part in parts)


def _is_same_file(path: str, other: str) -> bool:
    """Says whether two paths name one file. One call may give the whole path, and the next a shorter one."""
    shorter, longer = sorted((path.removeprefix("./"), other.removeprefix("./")), key=len)
    return shorter == longer or longer.endswith(f"/{shorter}")


def _named_by(step: Step) -> Touched:
    texts = [(key, value) for key, value, _ in leaves(step.arguments) if value and isinstance(value, str)]
    may_patch = step.is_shell or "patch" in step.tool.lower()
    if may_patch and (patched := [path.strip() for _, text in texts for path in _PATCHED_FILE.findall(text)]):
        return Touched(changed=tuple(patched), says_all=not step.is_shell)
    if step.is_shell:
        return _by_shell(step.command) if _MAY_TOUCH.search(step.command) else Touched()
    # An editor's verb is an argument, as in `str_replace_editor(command="view")`.
    verb = (step.command if step.command.isidentifier() else step.tool.rpartition("__")[2]).lower().replace("_", "")
    paths = [text for key, text in texts if "\n" not in text and (_PATH_KEY.fullmatch(key) if key else is_path(text))]
    paths += [path for key, text in texts if key == "args" for path in re.findall(r"<path>([^<>\n]+)</path>", text)]
    if _EDITING_TOOL.fullmatch(verb[:64]):
        return Touched(changed=tuple(paths), says_all=True)
    return Touched(read=tuple(paths), says_all=True) if _READING_TOOL.fullmatch(verb[:64]) else Touched()


def _by_shell(script: str) -> Touched:
    lexer = shlex.shlex(_HERE_DOCUMENT.sub(r"\2", script)[:LONGEST_COMMAND], posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        runs = groupby(list(lexer), key=lambda word: bool(word) and not word.strip("();|&\n"))
    except ValueError:
        return Touched()
    commands = [list(words) for is_separator, words in runs if not is_separator]
    changed: list[str] = []
    read: list[str] = []
    for program, *rest in commands:
        targets = [word for sign, word in pairwise(rest) if sign in {">", ">>"}]
        operands = [word for word in rest if word and word not in targets and not word.startswith("-")]
        operands = {"sed": operands[1:], "cp": operands[-1:]}.get(program, operands)
        if program in {*_WRITERS, "cp"} or (program == "sed" and any(word.startswith("-i") for word in rest)):
            targets += operands
        elif program in _READERS:
            read += filter(is_path, operands)
        changed += [path for path in targets if is_path(path) and not path.startswith("/dev/")]
    only_reads = not changed and all(program in {*_READERS, "cd"} for program, *_ in commands)
    return Touched(tuple(changed), tuple(read), says_all=only_reads)


def _after_read(parts: list[_FilePart], step: Step) -> list[_FilePart]:
    # Line numbers take a fifth of a listing, and an edit makes them wrong.
    plain, numbered = _LINE_NUMBER.subn("", step.output.text)
    text = (plain if 2 * numbered > plain.count("\n") else step.output.text) + "\n"
    if reads_whole(step):
        return [_FilePart(f"as read in message {step.position + 1}", text, step.call)]
    if parts and text.count("\n") < REMARK_LINES:
        return parts
    others = [part for part in parts if part.call != step.call and not (part.text and part.text in text)]
    return [*others, _FilePart(f"as {step.call_line} showed it in message {step.position + 1}", text, step.call)]


def _after_edit(parts: list[_FilePart], number: int, old: str | None, new: str, everywhere: bool) -> list[_FilePart]:
    if old is None:
        return [_FilePart(f"as you wrote it in message {number}", new)]
    fitting = [part for part in parts if old and old in part.text and (everywhere or part.text.count(old) == 1)]
    for part in fitting:
        part.text, part.edits = part.text.replace(old, new), f", with your edits up to message {number} merged in"
    label = f"only the new text of your edit in message {number}; what it replaced may still stand above"
    return parts if fitting else [*parts, _FilePart(label, new)]


def _edits(step: Step, path: str) -> Iterator[tuple[str | None, str, bool]]:
    """Yields each old text, its new text, and whether it is replaced everywhere. None stands for the whole file."""
    for key, value, holder in (leaf for leaf in leaves(step.arguments) if isinstance(leaf[1], str)):
        if _OLD_KEY.fullmatch(key) and isinstance(new := holder.get(f"new{key[3:]}"), str):
            yield value, new, bool(holder.get("replace_all") or holder.get("replaceAll"))
        elif "*** Begin Patch" in value:
            sections = (each for each in _PATCH_SECTION.findall(value) if _is_same_file(path, each[1].strip()))
            for verb, hunk in ((verb, hunk) for verb, _, body in sections for hunk in re.split(r"(?m)^@@.*\n", body)):
                old, new = ("\n".join(line[1:] for line in hunk.splitlines() if line[:1] != sign) for sign in "+-")
                yield from [(None if verb == "Add" else old, new, False)] if hunk else ()
        elif blocks := _SEARCH_AND_REPLACE.findall(value):
            yield from ((old, new, False) for old, new in blocks)
        elif re.fullmatch("contents?|file_text|text", key) and not re.search("insert|append", step.tool + step.command):
            yield None, value, False
