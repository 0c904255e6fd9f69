"""Pairs each of an agent's calls with its result, whether the call was a tool call, XML or a fenced command."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from typing import Any

from propcache.api import cached_property

from context_mode.context.speakers import Kind, kind_at
from context_mode.context.speakers.kinds import caller_of
from context_mode.context.speakers.output import Output, call_answered, json_in, leaves, read_output, reports_error
from context_mode.context.transcript import Transcript
from context_mode.formats.message import RESULT_ROLES, Call, Message, valid_text
from context_mode.text.lines import one_line
from context_mode.text.literals import identifiers
from context_mode.text.pauses import pausing

VALUE_LENGTH = 100
LINE_LENGTH = 140
SHORT_RESULT = 100
TERSE_RESULT = 500
MOST_VALUES = 40

_INCIDENTAL_KEYS = frozenset({"explanation", "justification", "requires_approval", "task_progress", "timeout"})
_SHELL_TOOL = re.compile(r"bash|shell|terminal|command|cmd|^exec$|^run$", re.IGNORECASE)
_SKILL_TOOL = re.compile(r"(?!.*(?:list|search|find|create|delete|update)).*skill.*", re.IGNORECASE)
_COMMAND_KEY = re.compile(r"command|cmd|")
_LONG_PATH = re.compile(r"(?<![\w:/.-])/?(?:[\w.@+-]++/){2,}([\w.@+-]++/[\w.@+-]++)", re.ASCII)
_SCRIPTED_CALL = re.compile(r"\btools\.(\w+)\(\s*")
_STRING_OR_BARE_KEY = re.compile(r'("(?:[^"\\]|\\.)*+")|\b(\w++)(?=\s*:)')
# Clients say this in English whatever the user speaks, and say it first.
_REFUSAL = re.compile(
    r"\W{0,3}(?:[\w ]{1,24}[:\]\"]\W{0,4}){0,4}"
    r"(?:(?:the )?user (?:has )?(?:denied|rejected|declined|refused|cancell?ed|did not allow|doesn't want)"
    r"|(?:\w+ ){0,5}(?:denied|rejected|declined|cancell?ed) by (?:the )?user|denied\",\s*\"feedback)",
    re.IGNORECASE,
)
_REMARK = re.compile(r'[^<]{0,160}<feedback>.+?</feedback>|\{"status": ?"approved",[^\n]+\}', re.DOTALL)


@dataclass(frozen=True, eq=False)
class Step:
    position: int
    """The position of the result."""
    caller: Message
    sent: Call
    tool: str
    arguments: Any
    """Parsed JSON, or a command's text."""
    result: Message

    @cached_property
    def output(self) -> Output:
        return self.result.derive(read_output)

    @cached_property
    def refusal(self) -> str:
        """Returns the words with which the result opens, if they say that the call was not allowed."""
        refused = _REFUSAL.match(self.output.text)
        return refused[0] if refused else ""

    @property
    def remark(self) -> str:
        """Returns a result's opening, if it says what was decided or typed when the client asked for approval."""
        remarked = _REMARK.match(self.output.text)
        return self.output.text if self.refusal else remarked[0] if remarked else ""

    @property
    def went_through(self) -> bool:
        return not self.remark and not self.output.failure

    @cached_property
    def plan(self) -> str:
        """Returns the plan that the call puts to the user, if it does."""
        plan = self.arguments.get("plan") if isinstance(self.arguments, dict) else None
        return valid_text(plan) if isinstance(plan, str) else ""

    @cached_property
    def skill(self) -> str:
        """Returns the name of the skill that the call loaded, if it did."""
        if not _SKILL_TOOL.fullmatch(self.tool) or not self.went_through:
            return ""
        return next((one_line(value, 80) for _, value, _ in leaves(self.arguments) if isinstance(value, str)), "")

    def values(self, key: re.Pattern[str]) -> list[str]:
        """Returns the arguments under such a key, at any depth."""
        return [str(value) for name, value, _ in leaves(self.arguments) if key.fullmatch(name)]

    @cached_property
    def call(self) -> tuple[str, ...]:
        """Returns the tool and its values. Two calls that do the same are equal, however each was explained."""
        if self.is_shell and self.command:
            return self.tool, self.command
        given = ((key, value) for key, value, _ in leaves(self.arguments) if key not in _INCIDENTAL_KEYS)
        # A bare True says nothing.
        return (self.tool, *(f"{key}={value}" if isinstance(value, bool) else str(value) for key, value in given))

    @property
    def is_shell(self) -> bool:
        return bool(_SHELL_TOOL.search(self.tool))

    @cached_property
    def command(self) -> str:
        """Returns a shell's script, or an editor's verb."""
        parts = self.values(_COMMAND_KEY)
        return parts[-1] if parts[-2:-1] in (["-c"], ["-lc"]) else "\n".join(parts)

    @cached_property
    def call_line(self) -> str:
        values = self.call[1 : MOST_VALUES + 1]
        short = [value for value in values if len(value) <= 3 * VALUE_LENGTH and "\n" not in value] or [*values[:1]]
        length = VALUE_LENGTH if short[1:] else LINE_LENGTH
        shown = dict.fromkeys(one_line(_shortened(value[:1000]), length) for value in short if value)
        return f"{one_line(self.tool, 64)}({one_line(', '.join(shown), LINE_LENGTH)})"

    def outcome(self, quotes_prose: bool) -> str:
        """Returns what the result states, in its own words. It is empty where the result states nothing."""
        output, longest = self.output, TERSE_RESULT if quotes_prose else SHORT_RESULT
        if self.refusal:
            return f"{one_line(self.refusal)}…"
        if output.failure or output.tally:
            return one_line(_shortened(output.failure or output.tally), LINE_LENGTH)
        if output.exit_code == 0 and len(output.text) > SHORT_RESULT:
            return "exit code 0"
        # A record's ids are listed apart.
        if output.is_source or (output.data and (len(output.text) > SHORT_RESULT or identifiers(output.text))):
            return ""
        if len(output.text) <= longest:
            return one_line(_shortened(output.text))
        error = next(filter(reports_error, output.last_lines[:2]), "")
        return error and f"… {one_line(_shortened(error), LINE_LENGTH)}"


def step_at(transcript: Transcript, position: int) -> Step | None:
    """Returns the step whose result is at `position`, or None if that answers no call."""
    messages = transcript.messages
    if not position or kind_at(messages, position) is not Kind.RESULT:
        return None
    result, caller = messages[position], messages[caller_of(messages, position)]
    sent = transcript.call_of(position) if result.role in RESULT_ROLES else call_answered(caller, result)
    return Step(position, caller, sent, *caller.derive(read_call, sent), result) if sent else None


def all_steps(transcript: Transcript) -> Sequence[Step]:
    return transcript.reduce(_with_steps, (), len(transcript))


def _with_steps(known: tuple[Step, ...], transcript: Transcript, positions: range) -> tuple[Step, ...]:
    return (*known, *(step for position in pausing(positions) if (step := step_at(transcript, position))))


def read_call(_: Message, call: Call) -> tuple[str, Any]:
    """Returns the tool that really ran, and its arguments. Codex calls tools from JavaScript, as `tools.x({a: 1})`."""
    if call.arguments.lstrip().startswith("{") and (data := json_in(call.arguments)) is not None:
        return call.name, data
    if not _SCRIPTED_CALL.search(call.arguments):
        return call.name, call.arguments
    script = _STRING_OR_BARE_KEY.sub(lambda match: match[1] or f'"{match[2]}"', call.arguments)
    inner, parsed = list(islice(_SCRIPTED_CALL.finditer(script), MOST_VALUES)), []
    for each in inner:
        with suppress(ValueError, RecursionError):
            parsed.append(json.JSONDecoder(strict=False).raw_decode(script, each.end())[0])
    if len(inner) == len(parsed) == 1:
        return inner[0][1], parsed[0]
    return call.name, [*parsed, call.arguments] if parsed else call.arguments


def _shortened(text: str) -> str:
    """Shortens long paths, which are listed in full among the files."""
    return _LONG_PATH.sub(r"…/\1", text)


@lru_cache(maxsize=1024)
def is_among(name: str, tools: tuple[str, ...]) -> bool:
    """Says whether a policy's list names a tool. `AskUser` and `ask_user` are one name, and `*` is any text."""
    bare, *patterns = (re.sub("[_-]", "", each.lower()) for each in (name, *tools))
    return any(fnmatchcase(bare, pattern) for pattern in patterns)
