"""What a client sent beside what the model saw. The latter is rebuilt by the renderer that first built it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from propcache.api import cached_property

from context_mode.admin.messages import Block, Fate, Origin, Seen, Sent, SentPart
from context_mode.admin.quotations import Quotations, joined
from context_mode.admin.words import excerpt
from context_mode.context.blocks import Label, body_of
from context_mode.context.head import SEPARATOR
from context_mode.context.past import Recalled
from context_mode.context.render import Prompt, carrier, first_user, render
from context_mode.context.tail import Tail, lasting_before
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import read_message
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, Json
from context_mode.memory.quoting import Quote, refilled
from context_mode.sessions.records import View
from context_mode.text.sentences import Span

_KINDS = {"pinned_rules": "rules", "recalled_messages": "recall"}
# Quoted text cannot hold these tags: they are escaped in it.
_BLOCK = re.compile(rf"<({'|'.join(get_args(Label))})>\n.*?\n</\1>", re.DOTALL)
# `[turn 3]` in the summary, and `3 user:` in recall.
_TURN_LABEL = r"^(?:\[turn (?=\d)|(?=\d+ [^:\n]{1,60}: ))(\d+)"
_QUOTED_TURN = re.compile(rf"{_TURN_LABEL}.*?(?={_TURN_LABEL}|\n\n|\Z)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Comparison:
    view: View
    transcript: Transcript
    texts: Mapping[str, Any]
    """What each of the view's digests stands for."""
    quotes: Mapping[int, Sequence[Quote]]
    """By position, the passages from memory that are still there."""

    def sent(self, *, reached_model: bool = True) -> list[Sent]:
        fate: Fate = "kept" if reached_model else "left_out"
        system = ((read_message(raw), raw) for raw in map(self.texts.__getitem__, self.view.system))
        sent = [Sent(None, read.role, read.full_text, raw, fate, False, [], [], reached_model) for read, raw in system]
        if reached_model:
            return [*sent, *map(self._fate_of, range(len(self.transcript)))]
        history = enumerate(zip(self.transcript.messages, self.transcript.raw, strict=True))
        return [
            *sent,
            *(Sent(at, read.role, read.full_text, raw, fate, False, [], [], False) for at, (read, raw) in history),
        ]

    def seen(self) -> list[Seen]:
        prompt = self._prompt
        seen = [_unplaced(raw, "system") for raw in prompt.system]
        for position, raw in prompt.history:
            if position is not None:
                own = read_message(self._shortened.get(position) or self.transcript.raw[position])
                blocks = self._blocks[position]
                seen.append(
                    Seen(position, own.role, own.full_text, raw, blocks, position in self._shortened, "message")
                )
            elif raw == {"role": "user", "content": self._head_text}:
                seen.append(Seen(None, "user", "", raw, self._head, False, "head"))
            else:
                seen.append(_unplaced(raw, "lasting"))
        return seen

    def _fate_of(self, at: int) -> Sent:
        message, view = self.transcript.messages[at], self.view
        text = message.full_text
        is_kept = at in self._kept and at not in self._shortened
        parts = [] if is_kept else list(self._parts_of(at, text))
        ways = {part.by for part in parts} | ({"shortened"} if at in self._shortened else set())
        fate: Fate = "kept" if is_kept else next((way for way in get_args(Fate) if way in ways), "left_out")
        return Sent(
            at,
            message.role,
            text,
            self.transcript.raw[at],
            fate,
            pinned="pinned" in ways or (is_kept and at in view.pinned),
            recalled=self._recalled[at],
            parts=parts,
            whole=is_kept or _cover(parts, text),
            lasting=message.lasting and at < view.cut.at and at != view.cut.task,
            reasoning_left_out=message.signed and at < view.reasoning_from and at >= view.cut.at,
            call=excerpt(" ".join(call))
            if message.role in RESULT_ROLES and (call := self.transcript.call_of(at))
            else "",
        )

    def _parts_of(self, at: int, text: str) -> Iterator[SentPart]:
        is_users = self.transcript.messages[at].role == "user"
        recalled = [Span(span.start, span.stop) for span in self._recalled[at]]
        pinned = self._pins.in_message(text, shortest=1) if at in self.view.pinned else []
        found: dict[Fate, list[Span]] = {
            "shortened": Quotations(self._excerpt(at)).in_message(text, shortest=1),
            "recalled": [*recalled, *self._recalled_earlier.of(self.transcript.turns[at], text)],
            "pinned": [*pinned, *(self._project_rules.in_message(text) if is_users else [])],
            "summarised": self._summary.of(self.transcript.turns[at], text),
        }
        for by, spans in found.items():
            yield from (SentPart(*span, by) for span in joined(spans, text))

    def _excerpt(self, at: int) -> str:
        return read_message(self._shortened[at]).full_text if at in self._shortened else ""

    @cached_property
    def _pins(self) -> Quotations:
        return Quotations(
            f"{self.texts.get(self.view.pins, '')}\n{self.texts.get(self.view.after, '')}".replace("&lt;", "<")
        )

    @cached_property
    def _project_rules(self) -> Quotations:
        return Quotations(body_of("project_rules", self.texts.get(self.view.pins, "")))

    @cached_property
    def _summary(self) -> "_ByTurn":
        return _ByTurn(self.texts.get(self.view.summary, ""))

    @cached_property
    def _recalled_earlier(self) -> "_ByTurn":
        blocks = (block for blocks in self._blocks.values() for block in blocks)
        return _ByTurn(SEPARATOR.join(block.text for block in blocks if block.earlier and block.kind == "recall"))

    @cached_property
    def _recalled(self) -> Mapping[int, list[Recalled]]:
        spans = defaultdict(list)
        for span in self.view.recalled:
            spans[span.position].append(span)
        return spans

    @cached_property
    def _kept(self) -> set[int]:
        """A folded system message that stays in force has been moved up into the system text."""
        system = "\n".join(read_message(raw).text for raw in self._prompt.system)
        folded = enumerate(self.transcript.messages[: self.view.cut.at])
        moved = (
            at for at, message in folded if message.role in SYSTEM_ROLES and message.text and message.text in system
        )
        return {*moved, *(at for at, _ in self._prompt.history if at is not None)}

    @cached_property
    def _tail(self) -> Tail:
        cut = self.view.cut
        return Tail(
            cut.positions(self.view.length),
            self._shortened,
            {},
            lasting_before(self.transcript, cut.at),
            0,
            cut.opening,
        )

    @cached_property
    def _prompt(self) -> Prompt:
        transcript = replace(self.transcript, raw_system=[self.texts[digest] for digest in self.view.sent_system])
        after = self.texts.get(self.view.after, "")
        return render(transcript, self._tail, self._head_text, self._brought, (), self.view.reasoning_from, after)

    @cached_property
    def _blocks(self) -> Mapping[int, list[Block]]:
        blocks: defaultdict[int, list[Block]] = defaultdict(list)
        if (first := first_user(self.transcript, self._tail)) is not None:
            blocks[first] += self._head
        newest = carrier(self.transcript, self._tail) if self.view.added else None
        for at, text in self._brought.items():
            earlier = newest is not None and at != newest
            blocks[at] += [Block(_KINDS.get(found[1], found[1]), found[0], earlier) for found in _BLOCK.finditer(text)]
        return blocks

    @cached_property
    def _brought(self) -> dict[int, str]:
        if self.view.added is not None:
            return {at: refilled(self.texts[digest], self.quotes.get(at, ())) for at, digest in self.view.added}
        users = [at for at in self._tail.positions if self.transcript.messages[at].role == "user"]
        return {users[-1]: self.texts[self.view.brought]} if users and self.view.brought else {}

    @cached_property
    def _head(self) -> list[Block]:
        digests = {"pins": self.view.pins, "summary": self.view.summary, "note": self.view.note}
        return [Block(kind, self.texts[digest]) for kind, digest in digests.items() if digest]

    @cached_property
    def _head_text(self) -> str:
        return SEPARATOR.join(block.text for block in self._head)

    @cached_property
    def _shortened(self) -> dict[int, Json]:
        return {at: self.texts[digest] for at, digest in self.texts.get(self.view.shortened, ())}


class _ByTurn:
    """A block whose lines may name their turn. Such a line quotes no other turn, even one that says the same."""

    def __init__(self, block: str) -> None:
        lines = defaultdict[int, list[str]](list)
        for line in _QUOTED_TURN.finditer(block):
            lines[int(line[1])].append(line[0])
        self._of_turn = {turn: Quotations("\n".join(texts)) for turn, texts in lines.items()}
        self._of_any = Quotations(_QUOTED_TURN.sub("", block))

    def of(self, turn: int, text: str) -> list[Span]:
        named = self._of_turn[turn].in_message(text, shortest=1) if turn in self._of_turn else []
        return [*named, *self._of_any.in_message(text)]


def _unplaced(raw: Json, origin: Origin) -> Seen:
    message = read_message(raw)
    return Seen(None, message.role, message.full_text, raw, [], False, origin)


def _cover(parts: list[SentPart], text: str) -> bool:
    spans = joined([Span(part.start, part.stop) for part in parts], text)
    return len(spans) == 1 and spans[0].of(text).strip() == text.strip()
