"""Chooses what to recall for a question, and writes the block: who said what, in the order in which they said it.

For a question, nothing is read after the person's newest message, so the result stays the same through a tool loop.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from context_mode.context.blocks import block
from context_mode.context.pins.pin import message_label, unlabelled
from context_mode.context.policy import RecallSettings
from context_mode.context.recall.index import RecallIndex, pointed, recent_stems, said_spans, widened
from context_mode.context.recall.packing import SHORTEST_REPEAT, Hit, Packer, RestOfPrompt
from context_mode.context.speakers import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.text.search.dialogue import COVERED, Floats
from context_mode.text.search.query import Query
from context_mode.text.sentences import sentences
from context_mode.text.words import stem, terms, width

LEAD_IN = "Excerpts found by a search of left-out messages, by number. They may be out of date or beside the point."
WIDE_LEAD_IN = (
    "As many of the left-out messages as fit, by number. Those that are not here or quoted above are missing."
)
OPERATOR_PREVAILS = "The operator's pins prevail over them."
NOTHING_FOLDED = "nothing before the question is folded"
ABOUT_EVERYTHING = "the request is about the whole conversation, so it gets all that fits"
FRAME_TOKENS, LEAST_ROOM = 40, 200
MOST_OFFERS = 300
# A preference seldom shares a word with the request that it bears on, so little nearness is asked of a spare pin.
SPARE_SHARE, SPARE_NEARNESS = 0.05, 0.12

_ROLES = {Kind.SPEECH: "user", Kind.REPLY: "assistant", Kind.RESULT: "tool", Kind.INJECTED: "client"}
_NOT_IN_A_NAME = re.compile(r"[\s():\[\]]+")


class Recall(NamedTuple):
    hits: tuple[Hit, ...] = ()
    """In the order of the block."""
    block: str = ""
    reason: str = ""


@dataclass
class Selection:
    """Chooses excerpts for one query. Each comes with what the user later said on its subject, or not at all."""

    index: RecallIndex
    transcript: Transcript
    query: Query
    vector: Floats | None
    prompt: RestOfPrompt
    budget: int
    settings: RecallSettings

    def for_question(self, gated: bool = True) -> Recall:
        """Recalls for the newest question. Unless `gated`, any match gets the whole budget."""
        query, most, free = self.query, self.settings.max_tokens, self.budget - FRAME_TOKENS
        recent = recent_stems(self.transcript, self.index.stop) if gated else ()
        self._rank(query, range(self.index.stop, (self.transcript.question or 0) + 1), recent)
        if self.ranking.reason != COVERED and (query.looks_back or not query.asks_fact):
            free -= self._fill(self._spare_pins(), min(int(SPARE_SHARE * most), free // 2))
        pins = len(groups := self.packer.groups)
        self._fill(self._matches(), min(max(int(self.ranking.share * most), LEAST_ROOM) if gated else most, most, free))
        reason = "what the user said earlier may bear on it" if 0 < pins == len(groups) else self.ranking.reason
        best_first = [*groups[pins : pins + 1], *groups[:pins], *groups[pins + 1 :]]
        return self._recall(LEAD_IN, best_first[: self.settings.max_results], reason)

    def for_everything(self) -> Recall:
        """Takes the person's turns if all of them fit, then the best chunks, then whole messages, the closest first."""
        index, transcript, prompt, room = self.index, self.transcript, self.prompt, self.budget - FRAME_TOKENS
        self._rank(replace(self.query, asks_fact=True, looks_back=True), range(index.stop, len(transcript)))
        np.maximum.at(scores := np.zeros(index.stop), index.dialogue.messages, self.ranking.scores)
        hidden = (at for at in range(self.oldest, index.stop) if at not in prompt.whole)
        sizes = {at: transcript.tokens(at, at + 1) + 2 for at in hidden}
        kinds = {at: list(_ROLES).index(kind_at(transcript.messages, at)) for at in sizes}

        def take_whole(positions: Iterable[int]) -> None:
            nonlocal room
            for at in positions:
                said = (Hit(at, *span, scores.item(at)) for span in said_spans(transcript.messages[at]))
                if sizes[at] <= room and (group := [part for hit in said for part in self._permitted(hit)]):
                    self.packer.take(group)
                    room -= sizes.pop(at)

        turns = [at for at in sizes if transcript.is_speech(at) and sizes[at] <= room // 4]
        take_whole(turns if sum(sizes[at] for at in turns) <= room else ())
        room -= self._fill(self._matches(), min(room, self.settings.max_tokens))
        take_whole(sorted(sizes, key=lambda at: (at in prompt.older, kinds[at], -scores[at], -at)))
        return self._recall(WIDE_LEAD_IN, self.packer.groups, ABOUT_EVERYTHING)

    def for_search(self) -> Recall:
        """Answers the model's own search, which also reaches the folded part of the current tool loop."""
        question = self.transcript.question
        self._rank(replace(self.query, asks_fact=True, looks_back=True), [] if question is None else [question])
        self._fill(self._matches(), self.budget - FRAME_TOKENS)
        return self._recall(LEAD_IN, self.packer.groups[: self.settings.max_results], self.ranking.reason)

    def _rank(self, query: Query, tail: Iterable[int], recent: Collection[str] = ()) -> None:
        """Begins anew. `tail` has the positions of the messages that the model sees after the head."""
        index, transcript, age = self.index, self.transcript, self.settings.max_age_turns
        self.packer = Packer(lambda at: transcript.messages[at].full_text, transcript.tokenizer)
        self.oldest = 0 if age is None else bisect_left(transcript.turns, transcript.turns[-1] - age)
        query, favoured = pointed(query, index)
        query = widened(query, index, self.settings)
        self.ranking = index.dialogue.rank(query, self.vector, recent, favoured, self._text_of)
        self._in_tail = {transcript.messages[at].digest for at in tail}
        # A speaker's name is in every label and greeting, so it does not say which statement is asked about.
        self._asked = set(map(stem, query.words)).difference(terms(" ".join(index.speakers)))

    def _text_of(self, row: int) -> str:
        return self.packer.text(self.index.chunks[row])

    def _matches(self) -> Iterator[Hit]:
        for row in self.ranking.order[:MOST_OFFERS].tolist():
            position, start, stop, *_ = self.index.chunks[row]
            yield Hit(position, start, stop, self.ranking.scores.item(row))

    def _spare_pins(self) -> list[Hit]:
        hits, messages = [], self.index.dialogue.messages
        for pin in (pin for pin in self.prompt.spare if 0 <= pin.position < self.index.stop):
            if (start := self.transcript.messages[pin.position].text.find(pin.text)) >= 0:
                first, stop = messages.searchsorted([pin.position, pin.position + 1]).tolist()
                row = max(first, bisect_right(self.index.chunks, start, first, stop, key=lambda each: each.start) - 1)
                hits.append(Hit(pin.position, start, start + len(pin.text), round(self.ranking.nearness.item(row), 4)))
        return sorted((hit for hit in hits if hit.score > SPARE_NEARNESS), key=lambda hit: -hit.score)

    def _fill(self, offers: Iterable[Hit], room: int) -> int:
        return self.packer.fill((hit for hit in offers if hit.position >= self.oldest), room, self._group)

    def _permitted(self, hit: Hit) -> Iterator[Hit]:
        """Yields the excerpt, less the sentences that were removed."""
        text, start = self.transcript.messages[hit.position].full_text, hit.start
        holes = [
            found.span()
            for each in filter(None, self.prompt.removed)
            for found in re.compile(re.escape(each)).finditer(text, start - len(each) + 1, hit.stop + len(each) - 1)
        ]
        for stop, resume in (*sorted(holes), (hit.stop, hit.stop)):
            if kept := text[start:stop].strip():
                yield Hit(hit.position, first := text.index(kept, start), first + len(kept), hit.score)
            start = max(start, resume)

    def _recall(self, lead_in: str, groups: list[list[Hit]], reason: str) -> Recall:
        lead_in += f" {OPERATOR_PREVAILS}" * self.prompt.has_operator_pins
        hits, text = self.packer.block(groups, partial(self._written, lead_in), self.budget)
        if not hits:
            reason = (
                "the earlier messages that match are in the prompt already, or too long to fit"
                if self.ranking.share
                else self.ranking.reason
            )
        return Recall(tuple(hits), text, reason)

    def _group(self, hit: Hit) -> list[Hit]:
        """Returns what must be added to quote an excerpt: itself, and the statements that may have replaced it."""
        messages, text, newest = self.transcript.messages, self.packer.text(hit), self.prompt.older.get(hit.position)
        same = width(text) >= SHORTEST_REPEAT and self.packer.by_text.get(text)
        # What the newest version also says is quoted from there.
        is_outdated = newest and text in messages[newest].text
        if is_outdated or (same and messages[same.position].name == messages[hit.position].name):
            return []
        parts, later = [] if self._is_shown(hit) else [hit], self.index.sequels(hit.position, text, self._asked)
        # This block comes last, so what followed a quoted statement is repeated here even if the head has it.
        parts += [each._replace(score=hit.score) for each in sorted(later) if parts or not self._is_shown(each)]
        return [part for each in parts for part in self._permitted(each)] if self.prompt.removed else parts

    def _is_shown(self, hit: Hit) -> bool:
        """Says whether the prompt has all of it. If it has only some, the rest may make no sense alone."""
        if hit.position in self.prompt.whole or self.transcript.messages[hit.position].digest in self._in_tail:
            return True
        text, shown = self.packer.text(hit), self.prompt.shown
        may_be = width(text) >= SHORTEST_REPEAT and text[-SHORTEST_REPEAT // 3 :] in shown
        return may_be and all(span.of(text) in shown for span in sentences(text))

    def _written(self, lead_in: str, hits: list[Hit]) -> str:
        """Labels each message's excerpts. Quoted text cannot pass for a label."""
        lines, dated, messages, dates = [lead_in], 0, self.transcript.messages, self.index.dates
        for at, group in groupby(hits, lambda hit: hit.position):
            parts, message, newest = list(group), messages[at], self.prompt.older.get(at)
            text = " … ".join(map(self.packer.text, parts))
            stamps = bisect_left(dates, (at + 1, ""))
            if stamps > dated and dates[stamps - 1][1] not in text:
                lines.append(f"Last date given: {dates[stamps - 1][1]}")
            dated, name = stamps, _NOT_IN_A_NAME.sub(" ", message.name[:64]).strip()
            version = f"an OLDER version of message {newest + 1}" if newest else ""
            before = "… " if message.full_text[: parts[0].start].strip() else ""
            after = " …" if message.full_text[parts[-1].stop :].strip() else ""
            label = message_label(at, _ROLES[kind_at(messages, at)], name, version)
            lines.append(label + before + unlabelled(text) + after)
        return block("recalled_messages", "\n".join(lines))
