"""Sets what a client sent beside the prompt, which is rebuilt by the renderer that first built it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, get_args

from propcache.api import cached_property
from pydantic import TypeAdapter

from context_mode.admin.admin import Admin
from context_mode.admin.memory import memory_row, person_memory
from context_mode.admin.memory_types import MemoryRow
from context_mode.admin.request_types import Block, ClientMessage, Fate, Origin, PromptMessage, QuotedPart
from context_mode.admin.search import excerpt
from context_mode.context.blocks import SEPARATOR, Label
from context_mode.context.material.listing import Listing
from context_mode.context.prompt.injected import Remembered
from context_mode.context.prompt.render import Prompt, blocks_position, first_user, render
from context_mode.context.prompt.tail import Tail, lasting_before
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import read_message
from context_mode.formats.message import RESULT_ROLES, SYSTEM_ROLES, Json
from context_mode.memory.quoting import Quote, refilled
from context_mode.memory.store import PersonMemory
from context_mode.sessions.records import View
from context_mode.sessions.texts import load_texts
from context_mode.text.sentences import Span, sentences

# A shorter sentence is in a block by chance, unless the record says that its message is quoted there.
SHORTEST_TELLING_SENTENCE = 25

_KINDS = {"pinned_rules": "rules", "recalled_messages": "recall"}
_FATES: dict[str, Fate] = {"material": "quoted", "recall": "recalled", "pins": "pinned", "summary": "summarised"}
# Quoted text cannot hold these tags: they are escaped in it.
_BLOCK = re.compile(rf"<({'|'.join(get_args(Label))})>\n.*?\n</\1>", re.DOTALL)
_MESSAGE_LABEL = re.compile(r"^\[(\d+) ", re.MULTILINE)


@dataclass(frozen=True)
class Comparison:
    """One request's messages and prompt. Read it on a thread, since it works through the whole history."""

    view: View
    transcript: Transcript
    texts: Mapping[str, Any]
    """What each of the view's digests stands for."""
    memory: PersonMemory | None
    """The person's memory as it now stands, if the request was shown any."""
    has_prompt: bool = True
    """It is False for a request that was never sent on."""

    @classmethod
    async def load(cls, admin: Admin, session: str, view: View, has_prompt: bool = True) -> Self:
        blocks = [view.pins, view.summary, view.note, view.after, view.brought, *dict(view.added or ()).values()]
        lists = [view.material, view.shortened, view.remembered, view.tools, view.looked_up]
        texts = await load_texts(admin.store, session, [*view.system, *view.sent_system, *blocks, *lists])
        texts |= await load_texts(admin.store, session, [digest for _, digest in texts.get(view.shortened, ())])
        latest = await admin.latest(session) if view.remembered else None
        memory = (await person_memory(admin, latest.tenant, latest.person))[0] if latest else None
        return cls(view, await admin.history(session, view.length, view.prefix), texts, memory, has_prompt)

    @cached_property
    def material(self) -> list[Listing]:
        return TypeAdapter(list[Listing]).validate_python(self.texts.get(self.view.material, []))

    @cached_property
    def sent(self) -> list[ClientMessage]:
        """The client's messages, each with what became of it."""
        fate: Fate = "kept" if self.has_prompt else "left_out"

        def plain(at: int | None, raw: Json) -> ClientMessage:
            message = read_message(raw)
            return ClientMessage(at, message.role, message.full_text, raw, fate, whole=self.has_prompt)

        history = enumerate(self.transcript.raw)
        system = [plain(None, self.texts[digest]) for digest in self.view.system]
        return system + [self._with_fate(at) if self.has_prompt else plain(at, raw) for at, raw in history]

    @cached_property
    def seen(self) -> list[PromptMessage]:
        """The prompt's messages, each with the blocks that the proxy added to it."""
        if not self.has_prompt:
            return []
        seen = [_unplaced(raw, "system") for raw in self._prompt.system]
        for at, raw in self._prompt.history:
            if at is not None:
                own, is_short = read_message(self._shortened.get(at) or self.transcript.raw[at]), at in self._shortened
                seen.append(PromptMessage(at, own.role, own.full_text, raw, self._blocks[at], is_short, "message"))
            elif raw == {"role": "user", "content": self._head_text}:
                seen.append(PromptMessage(None, "user", "", raw, self._blocks[None], False, "head"))
            else:
                seen.append(_unplaced(raw, "lasting"))
        return seen

    @cached_property
    def memories(self) -> list[MemoryRow]:
        """The passages of earlier conversations that the prompt had, as far as they may still be recalled."""
        by_handle = {each.handle: each for each in self.memory.conversations.values()} if self.memory else {}
        rows = []
        for quote in chain(*self._quotes.values()):
            row = memory_row(by_handle[quote.source.conversation], quote.message)
            rows.append(replace(row, text=quote.text, score=quote.source.score, signal=quote.source.signal))
        return rows

    @property
    def memories_removed(self) -> int:
        return sum(len(sources) for _, sources in self.texts.get(self.view.remembered, ())) - len(self.memories)

    @cached_property
    def _quotes(self) -> dict[int, Sequence[Quote]]:
        """The passages from memory that are still there, by the position of their question."""
        recorded = self.texts.get(self.view.remembered, ())
        return {at: self.memory.quotes([Remembered(*each) for each in shown]) for at, shown in recorded if self.memory}

    def _with_fate(self, at: int) -> ClientMessage:
        message, view = self.transcript.messages[at], self.view
        text, is_kept = message.full_text, at in self._kept and at not in self._shortened
        recalled = [span for span in view.recalled if span.position == at]
        found = {} if is_kept else self._quoted_spans(at, [Span(span.start, span.stop) for span in recalled])
        every = _joined([span for spans in found.values() for span in spans], text)
        call = self.transcript.call_of(at) if message.role in RESULT_ROLES else None
        return ClientMessage(
            at,
            message.role,
            text,
            self.transcript.raw[at],
            fate="kept" if is_kept else next((way for way in get_args(Fate) if way in found), "left_out"),
            whole=is_kept or [span.of(text).strip() for span in every] == [text.strip()],
            pinned=at in view.pinned or "pinned" in found,
            recalled=recalled,
            parts=[QuotedPart(*span, way) for way, spans in found.items() for span in _joined(spans, text)],
            lasting=message.lasting and at not in self._kept,
            reasoning_left_out=message.signed and view.cut.at <= at < view.reasoning_from,
            call=excerpt(" ".join(call)) if call else "",
        )

    def _quoted_spans(self, at: int, recalled: list[Span]) -> dict[Fate, list[Span]]:
        """Returns the parts of a message that the prompt has word for word, by the way in which they got there."""
        text = self.transcript.messages[at].full_text
        found: dict[Fate, list[Span]] = {"recalled": recalled} if recalled else {}
        if at in self._shortened:
            found["shortened"] = _repeated(text, _one_line(read_message(self._shortened[at]).full_text), 1)
        for way, (quotation, positions) in self._quotations.items():
            if at in positions:
                found[way] = [*found.get(way, ()), *_repeated(text, quotation, 1)]
            # The record does not say where a summary's words, or a client's rule files, came from.
            elif way == "summarised" or (way == "pinned" and kind_at(self.transcript.messages, at) is Kind.INJECTED):
                spans = _repeated(text, quotation, SHORTEST_TELLING_SENTENCE)
                if spans:
                    found[way] = spans
        return found

    @cached_property
    def _quotations(self) -> dict[Fate, tuple[str, set[int]]]:
        """For each way of quoting, the text of its blocks and the positions that they are known to quote."""
        texts = defaultdict[Fate, str](str)
        for block in (block for blocks in self._blocks.values() for block in blocks if block.kind in _FATES):
            texts[_FATES[block.kind]] += f"\n{block.text}"
        positions: dict[Fate, set[int]] = {
            "quoted": {at for each in self.material if each.fate == "quoted" for at in each.shown or each.positions},
            "recalled": {int(number) - 1 for number in _MESSAGE_LABEL.findall(texts.get("recalled", ""))},
            "pinned": set(self.view.pinned),
        }
        return {way: (_one_line(text), positions.get(way, set())) for way, text in texts.items()}

    @cached_property
    def _kept(self) -> set[int]:
        """The messages that are sent. A folded system message that stays in force has joined the system text."""
        system = "\n".join(read_message(raw).text for raw in self._prompt.system)
        folded = enumerate(self.transcript.messages[: self.view.cut.at])
        moved = (at for at, each in folded if each.role in SYSTEM_ROLES and each.text and each.text in system)
        return {*moved, *(at for at, _ in self._prompt.history if at is not None)}

    @cached_property
    def _tail(self) -> Tail:
        cut, lasting = self.view.cut, lasting_before(self.transcript, self.view.cut.at)
        return Tail(cut.positions(self.view.length), self._shortened, {}, lasting, opening=cut.opening)

    @cached_property
    def _prompt(self) -> Prompt:
        transcript = replace(self.transcript, raw_system=[self.texts[digest] for digest in self.view.sent_system])
        after = self.texts.get(self.view.after, "")
        return render(transcript, self._tail, self._head_text, self._brought, (), self.view.reasoning_from, after)

    @cached_property
    def _blocks(self) -> Mapping[int | None, list[Block]]:
        """The proxy's blocks, by the position of the message that carries them."""
        view, blocks = self.view, defaultdict[int | None, list[Block]](list)
        summary, tag, material = self.texts.get(view.summary, "").partition("<material>\n")
        head = {
            "pins": self.texts.get(view.pins),
            "summary": summary.strip(),
            "material": tag + material,
            "note": self.texts.get(view.note),
        }
        first, newest = first_user(self.transcript, self._tail), blocks_position(self.transcript, self._tail)
        blocks[first] += [Block(kind, text) for kind, text in head.items() if text]
        for at, text in self._brought.items():
            blocks[at] += [Block(_KINDS.get(each[1], each[1]), each[0], at != newest) for each in _BLOCK.finditer(text)]
        blocks[first] += [Block("pins", self.texts[view.after], follows=True)] if view.after else []
        return blocks

    @cached_property
    def _brought(self) -> dict[int, str]:
        if self.view.added is not None:
            return {at: refilled(self.texts[digest], self._quotes.get(at, ())) for at, digest in self.view.added}
        users = [at for at in self._tail.positions if self.transcript.messages[at].role == "user"]
        return {users[-1]: self.texts[self.view.brought]} if users and self.view.brought else {}

    @cached_property
    def _head_text(self) -> str:
        return SEPARATOR.join(self.texts[each] for each in (self.view.pins, self.view.summary, self.view.note) if each)

    @cached_property
    def _shortened(self) -> dict[int, Json]:
        return {at: self.texts[digest] for at, digest in self.texts.get(self.view.shortened, ())}


def _unplaced(raw: Json, origin: Origin) -> PromptMessage:
    message = read_message(raw)
    return PromptMessage(None, message.role, message.full_text, raw, [], False, origin)


def _one_line(text: str) -> str:
    return " ".join(text.replace("&lt;", "<").split())


def _repeated(text: str, quotation: str, shortest: int) -> list[Span]:
    """Returns the sentences of `text` that the quotation has, if they have at least `shortest` characters."""
    if len(text) >= shortest and _one_line(text) in quotation:
        return [Span(0, len(text))]
    spans = (span for span in sentences(text) if span.stop - span.start >= shortest)
    return [span for span in spans if _one_line(span.of(text)) in quotation]


def _joined(spans: list[Span], text: str) -> list[Span]:
    """Merges spans that overlap, or have only white space between them."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and not text[merged[-1].stop : span.start].strip():
            merged[-1] = Span(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged
