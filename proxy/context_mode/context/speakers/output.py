"""What matters in the output of a tool: its errors, its ids and its paths. It is read as data, never as speech."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from propcache.api import cached_property

from context_mode.context.speakers.commands import split_result
from context_mode.formats.message import Message, valid_text
from context_mode.text.languages import Cue, has_cue, opens_with
from context_mode.text.lines import LINE_LENGTH, one_line
from context_mode.text.literals import identifiers
from context_mode.text.pauses import pausing

MAX_ERRORS = 6
MAX_FINDS = 2000
SAMPLE_LENGTH = 4000
# A client states how a command ended within this many lines of either end.
END_LINES = 8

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
_ALARM_HINT = re.compile(
    r"rr|RR|ail|AIL|atal|ATAL|xception|anic|ANIC|CRIT|SEVERE|found|such|enied|fault|out|efused|xit|HTTP"
)
_EMPTY_FIELD = re.compile(r"\W*(?:errors?|failed|failures?)\W+(?:none|null|nil|empty|false|n/a|0)\W*", re.IGNORECASE)
# Source code and numbered listings of it speak of errors without having met one.
_SOURCE_LINE = re.compile(
    r"\s*(?:\d+[\t:|→] *)?(?:raise|except|catch|throw|class|def|import|from|return|if|#|//)\s|\s*\d+(?:\t|→| ?\| )"
    r"|\s*[\w.]+(?:!?\(| = ).*[\"'`(].*[),;\"'`]\s*$"
)
_EXIT_CODE = re.compile(
    r"\W{0,2}(?:[a-z ]{0,40} )?(?:exit(?:ed with)?[ _]?(?:code|status)|returncode)\W{1,3}(-?\d{1,3})\b.{0,15}",
    re.IGNORECASE,
)
_OPENS_AS_FAILURE = re.compile(
    r"\W{0,3}(?:<(?:tool_use_)?error>|(?:\w*(?:error|exception)|fatal)(?::|$)|error \w+ing\b|traceback \("
    r"|failed to\b|(?:could not|unable to) \w|(?:\w+ ){1,3}(?:failed|not found|does not exist)\b)",
    re.IGNORECASE,
)
_TEST_TALLY = re.compile(r"\b\d+ (?:pass|fail)(?:ed|ing)?\b")
_FIRST_WORD = re.compile(r"\w+")
_ID_KEY = re.compile(r"(?i:(?:^|[_-])(?:id|uuid|key|code|number|no|ref|sku|slug|sha|handle|username)s?)$|[a-z]I[Dd]s?$")
_BANNER = re.compile(r"\s*(?:<?/?\w+>|[A-Za-z ]{1,20}:|`{3}\w*)?\s*$")


class Find(NamedTuple):
    """An id or a path. In JSON, `label` is its key and `details` are the short values beside it."""

    text: str
    label: str = ""
    details: str = ""

    @property
    def with_details(self) -> str:
        return f"{self.text} ({self.details})" if self.details else self.text


@dataclass(frozen=True, eq=False)
class Output:
    """What a result states. Each part is read when it is first asked for, since most are never needed."""

    text: str
    """Without what its client put around it."""
    attached: Sequence[str]
    """The blocks that its client put after it."""
    is_marked_failed: bool

    @cached_property
    def data(self) -> Any:
        return json_in(self.text)

    @property
    def is_json(self) -> bool:
        return self.data is not None

    @cached_property
    def first_lines(self) -> list[str]:
        return [line.strip() for line in self.text[:SAMPLE_LENGTH].splitlines() if line.strip()]

    @cached_property
    def opening(self) -> str:
        return one_line(next((line for line in self.first_lines[:END_LINES] if not _BANNER.match(line)), self.text))

    @cached_property
    def errors(self) -> tuple[str, ...]:
        """The lines that speak of an error. A log that was read without trouble has them too."""
        errors = list({shape_of(line): line for line in _errors(self.text)}.values())
        # The first errors are the cause, and the last the outcome.
        del errors[MAX_ERRORS // 2 : -MAX_ERRORS // 2]
        return tuple(errors)

    @cached_property
    def finds(self) -> list[Find]:
        finds: dict[str, Find] = {}
        for find in finds_in(self.data) if self.is_json else map(Find, identifiers(self.text)):
            if find.text not in finds or (find.details and not finds[find.text].details):
                finds[find.text] = find
        return list(islice(finds.values(), MAX_FINDS))

    @cached_property
    def is_source(self) -> bool:
        lines = self.first_lines
        code_lines = sum(bool(_SOURCE_LINE.match(line[:LINE_LENGTH])) or line.endswith((";", "{")) for line in lines)
        return not self.is_json and 3 * code_lines > len(lines)

    @cached_property
    def exit_code(self) -> int | None:
        last = [line.strip() for line in reversed(self.text[-SAMPLE_LENGTH:].splitlines()) if line.strip()]
        lines = [*self.first_lines[: END_LINES // 2], *last[:END_LINES]]
        if self.is_json:
            fields = islice(leaves(self.data), 2 * END_LINES)
            lines = [f"{key}: {value}" for key, value, _ in fields if isinstance(value, int)]
        return next((int(stated[1]) for line in lines if (stated := _EXIT_CODE.fullmatch(line))), None)

    @cached_property
    def failure(self) -> str:
        """The words in which the result itself says that its call failed."""
        lines = self.first_lines
        if self.exit_code:
            causes = [error for error in self.errors if not _EXIT_CODE.fullmatch(error)]
            return ": ".join([f"exit code {self.exit_code}", *causes[-1:]])
        opening = one_line(" ".join(lines[:2]))
        if self.is_marked_failed:
            return opening if _OPENS_AS_FAILURE.match(opening) else f"error: {opening}"
        if self.exit_code == 0 or not lines or _EMPTY_FIELD.fullmatch(lines[0]) or _SOURCE_LINE.match(opening):
            return ""
        if isinstance(self.data, dict):
            error = self.data.get("error")
            has_error = error and not _EMPTY_FIELD.fullmatch(f"error: {error}")
            return one_line(" ".join(lines)) if has_error or self.data.get("success") is False else ""
        if lines[0].startswith("Traceback (") and self.errors:
            return self.errors[-1]
        return opening if _OPENS_AS_FAILURE.match(lines[0]) or opens_with(lines[0], Cue.FAILURE) else ""

    @cached_property
    def tally(self) -> str:
        """A test run's counts. A run of several suites has several, and none of them speaks for the run."""
        if self.is_source or not _TEST_TALLY.search(self.text[-SAMPLE_LENGTH:]):
            return ""
        filled = [line for line in self.text.splitlines() if line.strip()]
        # What the tests log has counts too. The runner's own lines open as those do with which it ends.
        openings = {_first_word(line) for line in filled[-END_LINES:] if _TEST_TALLY.search(line)}
        lines = [line for line in filled if _TEST_TALLY.search(line) and _first_word(line) in openings]
        if len(lines) == 1:
            return one_line(lines[0].strip("= "))
        counts = [", ".join(_TEST_TALLY.findall(line)) for line in lines]
        return "; ".join(counts) if len(counts) <= MAX_ERRORS else f"{len(counts)} lines of test counts"


def read_output(message: Message) -> Output:
    return Output(*split_result(message), message.failed)


def by_label(items: Iterable[tuple[str, str]]) -> str:
    """`order_id: A1, A2; sku: B7`."""
    groups: dict[str, list[str]] = {}
    for label, text in items:
        groups.setdefault(label, []).append(text)
    return "; ".join(f"{label}: {', '.join(texts)}" if label else ", ".join(texts) for label, texts in groups.items())


def reports_error(line: str) -> bool:
    is_alarm = (_ALARM_HINT.search(line) and _ALARM.search(line)) or (not line.isascii() and has_cue(line, Cue.FAILURE))
    return bool(is_alarm and not _SOURCE_LINE.match(line[:LINE_LENGTH]) and not _EMPTY_FIELD.fullmatch(line))


def shape_of(line: str) -> str:
    """Lines of a log that differ only in their numbers have one shape."""
    return re.sub(r"\d+", "0", line.strip())


def _first_word(line: str) -> str:
    return "".join(_FIRST_WORD.findall(shape_of(line))[:1])


def _errors(text: str) -> Iterator[str]:
    lines = text.splitlines()
    for number, line in enumerate(pausing(lines)):
        if not reports_error(line):
            continue
        if _BANNER.match(line[:LINE_LENGTH]):
            yield one_line(" ".join(lines[number : number + 2]))
        elif len(line) <= LINE_LENGTH or not _ALARM.search(line):
            yield one_line(line)
        else:
            for alarm in islice(_ALARM.finditer(line), MAX_ERRORS):
                start = line.rfind(" ", max(0, alarm.start() - 60), max(0, alarm.start() - 30)) + 1
                start = max(start, alarm.start() - 60)
                yield one_line(line[start : start + 2 * LINE_LENGTH])


def json_in(text: str) -> Any:
    """The object or array that the text consists of, after a short label at most; else None."""
    opening = re.match(r"[^{\[]{0,60}", text)
    assert opening
    try:
        data, end = json.JSONDecoder().raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict | list) and len(text) - end < 40 < 2 * end + 40 - len(text) else None


def leaves(data: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each plain value in order, with its key and the object or array that holds it."""
    stack: list[tuple[str, Any, Any]] = [("", data, None)]
    while stack:
        key, value, holder = stack.pop()
        if isinstance(value, dict):
            stack += [(name, item, value) for name, item in reversed(value.items())]
        elif isinstance(value, list):
            stack += [(key, item, value) for item in reversed(value)]
        elif value is not None:
            yield valid_text(key), valid_text(value) if isinstance(value, str) else value, holder


def finds_in(data: Any) -> Iterator[Find]:
    for key, value, holder in leaves(data):
        text, label = str(value), key if key.isidentifier() and len(key) < 30 else ""
        if isinstance(value, bool | float):
            continue
        if _ID_KEY.search(key[-30:]) and re.fullmatch(r"\S{2,120}", text):
            yield Find(text, label, _details(holder, text))
        elif isinstance(value, str):
            is_word = " " not in text
            yield from (Find(word, label) for word in identifiers(text, symbols=is_word and text.isupper()))
        if not label and identifiers(key) == [key]:
            yield Find(key)
    yield from (Find(word) for key in _keys(data) for word in identifiers(key) if word == key)


def _keys(data: Any) -> Iterator[str]:
    """Keys of nested records, which are often ids themselves."""
    stack = [data]
    while stack:
        value = stack.pop()
        children = value.items() if isinstance(value, dict) else (("", item) for item in value)
        for key, child in children:
            if isinstance(child, dict | list):
                stack.append(child)
                yield key


def _details(record: Any, own: str) -> str:
    if not isinstance(record, dict) or len(record) > 30:
        return ""
    # Lists hold other records, whose values would pass for this one's.
    flat = {name: value for name, value in record.items() if not isinstance(value, list)}
    found = ((name, *leaf) for name, value in flat.items() for leaf in leaves({name: value}))
    beside = (
        # Without its field's name, a count of seats could pass for a price.
        f"{key} {value}" if key == name else f"{valid_text(name)}.{key} {value}"
        for name, key, value, _ in islice(found, 12)
        if len(str(value)) <= 24 and not own.startswith(f"{value}_") and not _ID_KEY.search(key[-30:])
    )
    return one_line(", ".join(islice(beside, 6)), 140)
