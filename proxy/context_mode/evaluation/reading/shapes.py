"""Tells what a file holds from its records, and never from its name. A mistake is a `ConfigError` that says where."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from context_mode.errors import ConfigError
from context_mode.evaluation.conversations import Conversation, checked_message
from context_mode.evaluation.reading import claude_code, codex, read_each
from context_mode.evaluation.reading.datasets import read_locomo, read_longmemeval, read_sharegpt
from context_mode.evaluation.reading.logs import Log, is_logged
from context_mode.exports.chats import chat_of, product_of
from context_mode.exports.files import CutOffError, Record, Source, fields_of, located, records_in, sources_in
from context_mode.formats import RESPONSES

KEYS_SHOWN = 6
WANTED = """Write each conversation like this, one to a line or all in an array:

  {"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]}

These are read as they are: exports of ChatGPT, Claude and Open WebUI; ShareGPT; fine-tuning files; logs of chat,
Messages and Responses requests; transcripts of Claude Code and Codex; and LoCoMo and LongMemEval."""


class Reading:
    """The conversations in some files, folders and zips. One with no id gets its number."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, paths))
        self.passed_over: list[str] = []
        """What was not read, and why. It grows as the conversations are taken."""
        self._paths = paths
        self._log = Log(self.passed_over)

    def __iter__(self) -> Iterator[Conversation]:
        number = 0
        for number, conversation in enumerate(self.found(), 1):
            yield conversation if conversation.id else conversation.model_copy(update={"id": str(number)})
        if not number:
            raise ConfigError("\n".join([f"{self.name} holds no conversation.", *self.passed_over[:3], WANTED]))

    def found(self, on_file: Callable[[], object] = lambda: None) -> Iterator[Conversation]:
        """Yields the conversations as they are read. Unlike the iterator, it may find none."""
        for source in sources_in(self._paths):
            try:
                yield from filter(None, self._in_file(source))
            except ConfigError as error:
                if source.is_named:
                    raise
                self.passed_over.append(str(error).partition("\n")[0])
            on_file()
        yield from self._log.conversations()

    def _in_file(self, source: Source) -> Iterator[Conversation | None]:
        records = records_in(source)
        if (first := next(records, None)) is None:
            return
        if not self._reader_of(first):
            yield from (_of_lines(lines, source.name) for lines in _by_conversation(chain([first], records)))
            return
        for record in chain([first], records):
            if not (read := self._reader_of(record)):
                raise _unknown(record)
            with located(record.place):
                if "probes" in fields_of(first.value) and fields_of(record.value).get("probes") is None:
                    raise ValueError("probes: is missing")
                conversation = read(record.value)
            yield conversation

    def _reader_of(self, record: Record) -> Callable[[Any], Conversation | None] | None:
        """Returns the reader of a whole conversation or a request. A record that is only one line of one has none."""
        fields = fields_of(record.value)
        for key, read in {"haystack_sessions": read_longmemeval, "qa": read_locomo}.items():
            if key in fields:
                return read
        if "probes" in fields:
            return Conversation.of_body
        if product_of(record.value):
            return _of_export
        if "messages" not in fields and isinstance(fields.get("conversations", fields.get("conversation")), list):
            return read_sharegpt
        return partial(self._log.add, record.place) if is_logged(fields) else None


def _of_export(value: Any) -> Conversation | None:
    if not (chat := chat_of(value)) or not chat.said:
        return None
    conversation = Conversation(messages=chat.messages, id=chat.id, title=chat.title)
    return conversation.model_copy(update={"created": chat.created, "updated": chat.updated})


def _by_conversation(records: Iterator[Record]) -> list[list[Record]]:
    """Groups a file's lines. It holds one conversation, unless it holds several arrays."""
    lines: list[Record] = []
    try:
        lines += records
    except CutOffError:
        # The session may still be running.
        if not any(claude_code.is_claude_code(line.value) or codex.is_codex(line.value) for line in lines):
            raise
    if all(isinstance(line.value, list) for line in lines):
        return [[Record(value, line.place) for value in line.value] for line in lines if line.value]
    return [list(run) for _, run in groupby(lines, lambda line: line.array)]


def _of_lines(records: Sequence[Record], name: str) -> Conversation | None:
    values, first = [record.value for record in records], fields_of(records[0].value)
    with located(name):
        if any(map(claude_code.is_claude_code, values)):
            return claude_code.conversation_of(records)
        if any(map(codex.is_codex, values)):
            return codex.conversation_of(records, Path(name))
        # Only Responses has items without a role: calls, results and reasoning.
        items = (one for one in map(fields_of, values) if "type" in one and "role" not in one)
        if any("call_id" in item or item["type"] == "reasoning" for item in items):
            return Conversation.of_body({"input": values}, RESPONSES)
        if "role" in first:
            numbers = iter(range(len(records)))
            return Conversation(messages=read_each(records, lambda value: checked_message(value, next(numbers))))
        if {"from", "value"} <= first.keys():
            return read_sharegpt({"conversations": values})
    raise _unknown(records[0])


def _unknown(record: Record) -> ConfigError:
    if not isinstance(record.value, dict):
        found = "this must be a JSON object"
    elif "role" in fields_of(record.value):
        found = "this is a message, where a whole conversation is wanted"
    else:
        keys = [repr(key[:30]) for key in list(record.value)[:KEYS_SHOWN]]
        found = f"this is no conversation in a known shape. Its keys: {', '.join(keys) or 'none'}"
    return ConfigError(f"{record.place}: {found}.\n{WANTED}")
