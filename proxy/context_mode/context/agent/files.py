"""Which files a step changed and which it read, by its tool's name or its command."""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from context_mode.context.agent.steps import Step
from context_mode.context.speakers.output import leaves
from context_mode.text.languages import Cue, has_cue
from context_mode.text.literals import is_path

LONGEST_COMMAND = 2000
LONGEST_NAME = 64
LONGEST_ERROR_LINES = 12

_EDITS = "write|edit|create|replace|insert|append|update|modify|delete|remove|move|rename|save|patch|applydiff"
_READS = "read|view|open"
_FILLERS = "multi|notebook|str|undo|search|find|and|apply|content|fs"
_EDITING_TOOL = re.compile(rf"(?=.*(?:{_EDITS}))(?:.*file.*|(?:{_EDITS}|{_FILLERS})+)")
_READING_TOOL = re.compile(rf"(?=.*(?:{_READS}))(?:.*file.*|(?:{_READS}|{_FILLERS})+)")
_PATH_OR_ASIDE = re.compile(r"\S*[/.\\]\w\S*|[(.!。].*")
_PATH_KEY = re.compile(r"(?:\w*_)?(?:paths?|files?|filename|filepath)", re.IGNORECASE)
_NESTED_PATH = re.compile(r"<path>([^<>\n]+)</path>")
_PATCHED_FILE = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)(?:\\n|$)", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?(\w+)['\"]?(.*)(?s:.*?)(?:^\1$|\Z)", re.MULTILINE)
_READERS = frozenset({"cat", "head", "tail", "nl", "less", "sed"})
_WRITERS = frozenset({"tee", "touch", "rm", "mv"})
# Parsing a script is slow, and most have none of these.
_MAY_TOUCH = re.compile(rf"\b(?:{'|'.join(sorted(_READERS | _WRITERS))}|cp)\b|>")


class Touched(NamedTuple):
    changed: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    says_all: bool = False
    """The step did nothing else, so the lists of files tell all of it."""


def touched_by(step: Step) -> Touched:
    """Returns the files that a step changed or read: none, if its result reports a failure or a refusal."""
    named, output = _named_by(step), step.output
    if named == Touched():
        return named
    if named.says_all and named.changed and has_cue(_PATH_OR_ASIDE.sub("", output.opening), Cue.NEGATION):
        return Touched()  # "It was not applied", in words that no pattern knows.
    # A log may open with an error, and a reader's own errors are short.
    is_long_read = named.says_all and named.read and output.text.count("\n") > LONGEST_ERROR_LINES
    is_log = is_long_read and not (step.result.failed or output.exit_code or step.refusal)
    return named if step.went_through or is_log else Touched()


def _named_by(step: Step) -> Touched:
    if step.is_shell or "patch" in step.tool.lower():
        texts = (value for _, value, _ in leaves(step.arguments) if isinstance(value, str))
        if patched := tuple(path.strip() for text in texts for path in _PATCHED_FILE.findall(text)):
            return Touched(changed=patched, says_all=not step.is_shell)
    if step.is_shell:
        return _by_shell(step.command)
    # An editor's verb is an argument, as in `str_replace_editor(command="view")`.
    verb = step.command if step.command.isidentifier() else step.tool.rpartition("__")[2]
    verb = verb[:LONGEST_NAME].lower().replace("_", "")
    paths = tuple(_paths_in(step))
    if _EDITING_TOOL.fullmatch(verb):
        return Touched(changed=paths, says_all=bool(paths))
    return Touched(read=paths, says_all=bool(paths)) if _READING_TOOL.fullmatch(verb) else Touched()


def _paths_in(step: Step) -> Iterator[str]:
    for key, value, _ in leaves(step.arguments):
        if key == "args":
            yield from _NESTED_PATH.findall(str(value))
        elif isinstance(value, str) and "\n" not in value and (_PATH_KEY.fullmatch(key) if key else is_path(value)):
            yield from filter(None, [value])


def _by_shell(script: str) -> Touched:
    if not _MAY_TOUCH.search(script):
        return Touched()
    changed: list[str] = []
    read: list[str] = []
    only_reads = True
    for program, *rest in _commands(script):
        targets = [word for sign, word in pairwise(rest) if sign in {">", ">>"}]
        operands = [word for word in rest if word and word not in targets and not word.startswith("-")]
        operands = operands[1:] if program == "sed" else operands
        edits_in_place = program == "sed" and any(word.startswith("-i") for word in rest)
        if program in _WRITERS or edits_in_place:
            targets += operands
        elif program in _READERS:
            read += filter(is_path, operands)
        elif program == "cp":
            targets += operands[-1:]
        changed += [path for path in targets if is_path(path) and not path.startswith("/dev/")]
        only_reads &= program in {*_READERS, "cd"}
    return Touched(tuple(changed), tuple(read), says_all=bool(read) and only_reads and not changed)


def _commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(_HERE_DOCUMENT.sub(r"\2", script)[:LONGEST_COMMAND], posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return
    for is_separator, command in groupby(words, key=lambda word: bool(word) and not word.strip("();|&\n")):
        if not is_separator:
            yield list(command)
