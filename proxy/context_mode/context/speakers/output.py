"""Reads what a tool's output states: how its call ended, and its errors. Output is data, and never speech.

An agent without tool calls writes each call out in its reply, and gets the result in the user's role.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from propcache.api import cached_property

from context_mode.context.speakers.markup import blocks_in, is_client_tag
from context_mode.formats.message import Call, Message, valid_text
from context_mode.text.languages import Cue, has_cue, opens_with
from context_mode.text.lines import LINE_LENGTH, one_line

MOST_TALLIES = 6
SAMPLE_LENGTH = 4000
# A client states how a command ended within this many lines of either end.
END_LINES = 8
SHELL = "shell"
LABEL_LENGTH = 400
MOST_ATTACHED = 16

_ALARM = re.compile(
    r"(?<![\w/-])(?:ERROR|FATAL|FAIL(?:ED|URE)?|CRITICAL|PANIC|SEVERE|ERR!)(?![\w/-])"
    r"|\B(?:Error|Exception)(?::[ \t]|$)"
    r"|(?<![\w/.-])(?i:error|fatal|panic|exception)(?:\[\w++\]| [A-Z]+\d+)?:(?!:)"
    r'|"(?i:error|errors|err|error_?message)": ?(?!null|false|0|""|\[\]|\{\})["{\[t]'
    r'|(?:level|status|severity)"?[=:] ?"?(?i:error|fatal|failed|failure)\b'
    r"|(?i:command not found|no such file|permission denied|access denied|segmentation fault|timed out"
    r"|connection refused|out of memory|\bfailed (?:to|with)\b|\b[1-9]\d{0,5} failed\b"
    r"|\bexit(?:ed with)?(?: code| status):? ?-?[1-9]|\bHTTP(?:/[\d.]{1,3})? [45]\d\d\b)",
    re.MULTILINE,
)
# Few lines hold any of these, and they are far quicker to look for.
_ALARM_HINT = re.compile(r"rr|RR|ail|AIL|atal|ATAL|xcep|anic|ANIC|CRIT|SEVERE|found|such|enied|fault|out|efus|xit|HTTP")
_EMPTY_FIELD = re.compile(r"\W*(?:errors?|failed|failures?)\W+(?:none|null|nil|empty|false|n/a|0)\W*", re.IGNORECASE)
# Source code and numbered listings of it speak of errors without having met one.
_SOURCE_LINE = re.compile(
    r"\s*(?:\d+[\t:|→] *)?(?:raise|except|catch|throw|class|def|import|from|return|if|#|//)\s|\s*\d+(?:\t|→| ?\| )"
    r"|\s*[\w.]+(?:!?\(| = ).*[\"'`(].*[),;\"'`]\s*$"
)
_EXIT_CODE = re.compile(
    r"(?i)\W{0,2}(?:[a-z ]{0,40} )?(?:exit(?:ed with)?[ _]?(?:code|status)|returncode)\W{1,3}(-?\d{1,3})\b.{0,15}"
)
_OPENS_AS_FAILURE = re.compile(
    r"(?i)\W{0,3}(?:<(?:tool_use_)?error>|(?:\w*(?:error|exception)|fatal)(?::|$)|error \w+ing\b|traceback \("
    r"|failed to\b|(?:could not|unable to) \w|(?:\w+ ){1,3}(?:failed|not found|does not exist)\b)"
)
_TEST_TALLY = re.compile(r"\b\d+ (?:pass|fail)(?:ed|ing)?\b")
_JSON_LABEL = re.compile(r"[^{\[]{0,60}")
_RESULT_LABEL = re.compile(
    r"(?i)\s*(?:(?:observation|execution result)(?: of .{1,80})?:"
    r"|chunk id: \w+\nwall time: .*"
    r"|\[?(?:command|tool|function|terminal|shell) (?:output|result|response)s?[:\]\n]"
    r"|\[(?P<tool>[\w-]{1,40})(?: (?:for )?(?P<target>(?s:.){1,2000}?))?\] result:)\s*"
)
_OPENS_AS_RESULT = re.compile(
    r"(?i)\s*(?:std(?:out|err):|exit ?code:? ?-?\d"
    r"|<(?:tool_(?:response|result|output)|function_results?|returncode|observation|(?:bash|local-command)-std\w+)\b)"
)
_CLOSING_TAG = re.compile(r"</([\w:-]{1,40})>\Z")
_NAMED_CALL = re.compile(r"<(?:function|invoke)(?:=| name=\")([\w.-]{1,64})")
_PARAMETER = re.compile(r"<(\w{1,40})(?:(?:=| name=\")([\w-]{1,40})\"?)?>")
_ACTION = re.compile(r"^Action ?\d*: *(.+)(?:\nAction Input: *((?s:.+)))?\Z", re.MULTILINE)
_SHELL_FENCE = re.compile(r"(?:\w*(?:bash|shell|command)\w*|z?sh|console|cmd)?\s*")


@dataclass(frozen=True, eq=False)
class Output:
    """Holds what a result states. Each part is read when it is first asked for, since most are never needed."""

    text: str
    """Without what its client put around it."""
    attached: Sequence[str]
    """The blocks that its client put after it."""
    is_marked_failed: bool

    @cached_property
    def data(self) -> Any:
        return json_in(self.text)

    @cached_property
    def first_lines(self) -> list[str]:
        return _filled_lines(self.text[:SAMPLE_LENGTH])

    @cached_property
    def last_lines(self) -> list[str]:
        """Returns the lines near the end, the last first."""
        return _filled_lines(self.text[-5 * SAMPLE_LENGTH :])[::-1]

    @cached_property
    def last_error(self) -> str:
        errors = (line for line in self.last_lines if reports_error(line) and not _EXIT_CODE.fullmatch(line))
        return one_line(next(errors, ""))

    @cached_property
    def is_source(self) -> bool:
        lines = self.first_lines
        code_lines = sum(bool(_SOURCE_LINE.match(line[:LINE_LENGTH])) or line.endswith((";", "{")) for line in lines)
        return self.data is None and 3 * code_lines > len(lines)

    @cached_property
    def exit_code(self) -> int | None:
        lines = [*self.first_lines[: END_LINES // 2], *self.last_lines[:END_LINES]]
        if self.data is not None:
            fields = islice(leaves(self.data), 2 * END_LINES)
            lines = [f"{key}: {value}" for key, value, _ in fields if isinstance(value, int)]
        return next((int(stated[1]) for line in lines if (stated := _EXIT_CODE.fullmatch(line))), None)

    @cached_property
    def failure(self) -> str:
        """Returns the words in which the result itself says that its call failed."""
        if self.exit_code:
            return ": ".join(filter(None, [f"exit code {self.exit_code}", self.last_error]))
        lines, opening = self.first_lines, one_line(" ".join(self.first_lines[:2]))
        if self.is_marked_failed:
            return opening if _OPENS_AS_FAILURE.match(opening) else f"error: {opening}"
        if self.exit_code == 0 or not lines or _EMPTY_FIELD.fullmatch(lines[0]) or _SOURCE_LINE.match(opening):
            return ""
        if isinstance(self.data, dict):
            has_error = (error := self.data.get("error")) and not _EMPTY_FIELD.fullmatch(f"error: {error}")
            return one_line(self.text) if has_error or self.data.get("success") is False else ""
        if lines[0].startswith("Traceback (") and self.last_error:
            return self.last_error
        return opening if _OPENS_AS_FAILURE.match(lines[0]) or opens_with(lines[0], Cue.FAILURE) else ""

    @cached_property
    def tally(self) -> str:
        """Returns a test run's counts. A run of several suites has several, and none of them speaks for the run."""
        # What the tests log has counts too. The runner's own lines open as those do with which it ends.
        openings = {shape_of(line).split()[0] for line in self.last_lines[:END_LINES] if _TEST_TALLY.search(line)}
        if not openings or self.is_source:
            return ""
        counted = filter(_TEST_TALLY.search, _filled_lines(self.text))
        lines = [line for line in counted if shape_of(line).split()[0] in openings]
        if len(lines) == 1:
            return one_line(lines[0].strip("= "))
        counts = [", ".join(_TEST_TALLY.findall(line)) for line in lines]
        return "; ".join(counts) if len(counts) <= MOST_TALLIES else f"{len(counts)} lines of test counts"


def read_output(message: Message) -> Output:
    text, attached = message.text.rstrip(), list[str]()
    while (closing := _CLOSING_TAG.search(text[-LABEL_LENGTH:])) and is_client_tag(closing[1]):
        if (start := text.rfind(f"<{closing[1]}>")) < 0 or len(attached) == MOST_ATTACHED:
            break
        attached.insert(0, text[start:])
        text = text[:start].rstrip()
    label = _RESULT_LABEL.match(text)
    return Output(text[label.end() if label else 0 :], attached, message.failed)


def reports_error(line: str) -> bool:
    is_alarm = (_ALARM_HINT.search(line) and _ALARM.search(line)) or (not line.isascii() and has_cue(line, Cue.FAILURE))
    return bool(is_alarm and not _SOURCE_LINE.match(line[:LINE_LENGTH]) and not _EMPTY_FIELD.fullmatch(line))


def shape_of(line: str) -> str:
    """Returns what the lines of a log have in common that differ only in their numbers."""
    return re.sub(r"\d+", "0", line.strip())


def json_in(text: str) -> Any:
    """Returns the object or array that the text consists of, after a short label at most, or else None."""
    body = _JSON_LABEL.sub("", text, count=1)
    try:
        data, end = json.JSONDecoder().raw_decode(body)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict | list) and len(body) - end < min(40, end) else None


def leaves(data: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yields each plain value in order, with its key and the object or array that holds it."""
    stack: list[tuple[str, Any, Any]] = [("", data, None)]
    while stack:
        key, value, holder = stack.pop()
        if isinstance(value, dict):
            stack += [(name, item, value) for name, item in reversed(value.items())]
        elif isinstance(value, list):
            stack += [(key, item, value) for item in reversed(value)]
        elif value is not None:
            yield valid_text(key), valid_text(value) if isinstance(value, str) else value, holder


def _filled_lines(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.splitlines())))


def written_call(reply: Message) -> Call | None:
    """Returns the call that the reply ends in: XML, a fenced command or an `Action:` line."""
    return reply.derive(_written_call) if reply.role == "assistant" and not reply.calls else None


def call_answered(reply: Message, result: Message) -> Call | None:
    """Returns the call that a result answers. Its label is believed first, since a client may run an earlier call."""
    call, label = written_call(reply), _RESULT_LABEL.match(result.text)
    if label and label["tool"] and (not call or call.name != label["tool"]):
        return Call(label["tool"], (label["target"] or "").strip("'"))
    return call


def is_labelled_result(message: Message) -> bool:
    return bool(_RESULT_LABEL.match(message.text) or _OPENS_AS_RESULT.match(message.text))


def _written_call(reply: Message) -> Call | None:
    text = reply.text.rstrip()
    if closing := _CLOSING_TAG.search(text[-LABEL_LENGTH:]):
        return _tagged_call(text, closing[1])
    if text.endswith("```") and (blocks := blocks_in(reply)) and not blocks[-1].tag:
        language, _, code = blocks[-1].body.of(text).partition("\n")
        return Call(SHELL if _SHELL_FENCE.fullmatch(language) else language.strip(), code.strip())
    if action := _ACTION.search(text):
        return Call(action[1].strip(), action[2]) if action[2] else Call(SHELL, action[1])
    return None


def _tagged_call(text: str, tag: str) -> Call | None:
    if (start := max(text.rfind(f"<{tag}{end}") for end in "> =")) < 0:
        return None
    named = _NAMED_CALL.search(text, start)
    body = text[text.find(">", named.end() if named else start) + 1 : text.rindex("</")].strip()
    if tag == "tool_call" and not named:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return Call(str(json.loads(body)["name"]), json.dumps(json.loads(body).get("arguments", {})))
    parameters, at = {}, 0 if body.startswith("<") else len(body)
    while (opening := _PARAMETER.search(body, at)) and (at := body.find(f"</{opening[1]}>", opening.end())) >= 0:
        parameters[opening[2] or opening[1]] = body[opening.end() : at].strip()
    return Call(named[1] if named else tag, json.dumps(parameters, ensure_ascii=False) if parameters else body)
