"""Tells what a file holds from its records, and never from its name. A mistake is a `ConfigError` that says where."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar

from context_mode.errors import ConfigError
from context_mode.evaluation.cases import Case, Conversation, read_raw_message
from context_mode.evaluation.reading import claude_code, codex
from context_mode.evaluation.reading.bodies import is_other_call, logged_in
from context_mode.evaluation.reading.published import Locomo, LongMemEval
from context_mode.evaluation.reading.sharegpt import ShareGpt
from context_mode.evaluation.reading.threads import Threads
from context_mode.exports.chats import ExportedChat
from context_mode.exports.checking import fields_of, located
from context_mode.exports.files import Record, Source, records_in, sources_in
from context_mode.exports.known import chat_of, is_export
from context_mode.formats import RESPONSES

Line = TypeVar("Line")

KEYS_SHOWN = 6
WANTED = """Write each conversation like this, one to a line or all in an array:

  {"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]}

These are read as they are: exports of ChatGPT, Claude and Open WebUI; ShareGPT; fine-tuning files; logs of chat,
Messages and Responses requests; transcripts of Claude Code and Codex; and LoCoMo and LongMemEval."""


class Reading:
    """The conversations in some files, folders and zips. One with no id gets its number."""

    def __init__(self, paths: Sequence[Path], on_file: Callable[[], object] = lambda: None) -> None:
        self.name = ", ".join(map(str, paths))
        self.passed_over: list[str] = []
        """What was not read, and why. It grows as the conversations are taken."""
        self._paths = paths
        self._on_file = on_file
        self._threads = Threads()

    def __iter__(self) -> Iterator[Conversation]:
        number = 0
        for number, conversation in enumerate(self.found(), 1):
            yield conversation if conversation.id else conversation.model_copy(update={"id": str(number)})
        if not number:
            raise ConfigError("\n".join([f"{self.name} holds no conversation.", *self.passed_over[:3], WANTED]))

    def found(self) -> Iterator[Conversation]:
        """Yields the conversations as they are read. Unlike the iterator, it may find none."""
        for source in sources_in(self._paths):
            try:
                yield from self._in_file(source)
            except ConfigError as error:
                if source.is_named:
                    raise
                self.passed_over.append(str(error).partition("\n")[0])
            self._on_file()
        yield from self._threads.conversations()

    def _in_file(self, source: Source) -> Iterator[Conversation]:
        records = records_in(source)
        if (first := next(records, None)) is None:
            return
        if not _is_whole(first.value):
            yield from filter(None, (_of_lines(lines, source.name) for lines in _runs([first, *records])))
            return
        is_labelled = "probes" in fields_of(first.value)
        for record in chain([first], records):
            if not _is_whole(record.value):
                raise _unknown(record)
            with located(record.place):
                conversation = _labelled(record.value, is_labelled) or self._plain(record)
            if conversation:
                yield conversation

    def _plain(self, record: Record) -> Conversation | None:
        """Reads a record without labels. Returns None if it is empty, or a request that waits for its thread."""
        if chat := chat_of(record.value):
            return _of_chat(chat)
        if _is_sharegpt(record.value):
            return ShareGpt.model_validate(record.value).as_conversation()
        if is_other_call(record.value) or not (logged := logged_in(record.value)):
            return None
        if not logged.is_request:
            return logged.conversation()
        if not self._threads.add(logged):
            self.passed_over.append(f"{record.place}: the provider holds this request's history, and the log does not.")
        return None


def _is_whole(value: Any) -> bool:
    """Returns whether the record is a conversation or a request, and not one line of one."""
    is_case = not {"probes", "qa", "haystack_sessions"}.isdisjoint(fields_of(value))
    return _is_sharegpt(value) or is_case or is_export(value) or is_other_call(value) or logged_in(value) is not None


def _is_sharegpt(value: Any) -> bool:
    fields = fields_of(value)
    is_listed = any(isinstance(fields.get(key), list) for key in ("conversations", "conversation"))
    return is_listed and "messages" not in fields


def _labelled(value: Any, is_expected: bool) -> Case | None:
    """Reads a record that has labels. In a file of cases, one without probes is a mistake."""
    fields = fields_of(value)
    if "haystack_sessions" in fields:
        return LongMemEval.model_validate(value).as_case()
    if "qa" in fields:
        return Locomo.model_validate(value).as_case()
    return Case.model_validate(value) if is_expected or "probes" in fields else None


def _of_chat(chat: ExportedChat) -> Conversation | None:
    if not chat.said:
        return None
    return Conversation(messages=chat.messages).described(chat.id, chat.title, chat.created, chat.updated)


def _runs(records: Sequence[Record]) -> list[list[Record]]:
    """Groups the lines by conversation. A file holds one, unless it holds several arrays."""
    if not all(isinstance(record.value, list) for record in records):
        return [list(run) for _, run in groupby(records, lambda record: record.array)]
    return [[Record(value, record.place) for value in record.value] for record in records if record.value]


def _of_lines(records: Sequence[Record], name: str) -> Conversation | None:
    values = [record.value for record in records]
    with located(name):
        if any(map(claude_code.is_claude_code, values)):
            return claude_code.conversation_of(_each(records, claude_code.TranscriptLine.model_validate))
        if any(map(codex.is_codex, values)):
            return codex.conversation_of(_each(records, codex.RolloutLine.model_validate), Path(name))
        if any(map(_is_item, values)):
            return Conversation.of_body({"input": values}, RESPONSES)
        if _is_message(values[0]):
            numbers = iter(range(len(records)))
            return Conversation(messages=_each(records, lambda value: read_raw_message(value, next(numbers))))
        if {"from", "value"} <= fields_of(values[0]).keys():
            return ShareGpt.model_validate({"conversations": values}).as_conversation()
    raise _unknown(records[0])


def _each(records: Iterable[Record], read: Callable[[Any], Line]) -> list[Line]:
    lines = []
    for record in records:
        with located(record.place):
            lines.append(read(record.value))
    return lines


def _is_message(value: Any) -> bool:
    return "role" in fields_of(value)


def _is_item(value: Any) -> bool:
    """Returns whether it is an item that only Responses has: a call, a result or reasoning."""
    fields = fields_of(value)
    return "role" not in fields and "type" in fields and ("call_id" in fields or fields["type"] == "reasoning")


def _unknown(record: Record) -> ConfigError:
    if not isinstance(record.value, dict):
        found = "this must be a JSON object"
    elif _is_message(record.value):
        found = "this is a message, where a whole conversation is wanted"
    else:
        keys = [repr(key[:30]) for key in list(record.value)[:KEYS_SHOWN]]
        found = f"this is no conversation in a known shape. Its keys: {', '.join(keys) or 'none'}"
    return ConfigError(f"{record.place}: {found}.\n{WANTED}")
