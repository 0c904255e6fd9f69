"""Chooses what a question brings: preferences that bear on it, the day or person that it asks about, and matches.

A chunk comes with what may have ended it, and with its frame, or not at all. The frame says how it was meant: the rest
of the person's turn, the opening of its conversation, and any turn before it that set up a role-play or a translation.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
import regex

from context_mode.context.prompt.injected import Remembered
from context_mode.context.recall.packing import SHORTEST_REPEAT, Hit, Packer
from context_mode.memory.index import MemoryIndex
from context_mode.memory.quoting import LEAD_IN, Quote, written
from context_mode.memory.records import LASTING, Sort, day_of
from context_mode.memory.rules import bears_on
from context_mode.memory.wordings import days_named, details_in, wording
from context_mode.text.languages import Cue, has_cue
from context_mode.text.search.chunks import chunks
from context_mode.text.search.dialogue import Floats, Ranking, best_first
from context_mode.text.search.postings import Scores, is_code
from context_mode.text.search.query import Query
from context_mode.text.sentences import Span, sentences
from context_mode.text.tokens import Tokenizer
from context_mode.text.words import terms, width

LEAST_ROOM = 400
CLOSELY_READ, MOST_OF_A_SORT, MOST_OUTLINES, MOST_MATCHES = 3, 4, 20, 200
# A longer question says what it is about.
VAGUE_WORDS, VAGUE_CHARACTERS = 6, 200
# A turn of the person's is quoted whole up to this many bytes. Of a longer one, a chunk comes with both its ends.
WHOLE_WIDTH, FRAME_WIDTH = 1200, 160
# The share of a query's words that a chunk holds, plus its cosine. The person's own words need less.
RELATED, RELATED_IF_OWN, OFFERED_IF_OWN = 0.62, 0.52, 0.15
# A general question needs more as memory grows past a few chunks, since more of it then matches by chance.
FEW_CHUNKS = 30
# Where replies are most of the text, those after the best few say little that the model could not say again.
BEST_FEW, OWN_WORDS = 4, 6.0
# The spread that chance is taken to give cosines. It is set low where a miss would cost most.
FOR_ONESELF = {(Sort.AVERSION,): 0.04, (Sort.PREFERENCE,): 0.08, (Sort.PERSONAL, Sort.NEWS): 0.09}
IN_GENERAL: dict[tuple[Sort, ...], float] = {(Sort.AVERSION,): 0.1, (Sort.PREFERENCE,): 0.12}

_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\p{Ll}+")


@dataclass(frozen=True)
class MemoryQuestion:
    query: Query
    now: float
    recent: Collection[str] = ()
    """The stems of the request's latest turns."""
    shown: str = ""
    """What the proxy has put in the prompt already."""
    said: Collection[str] = ()
    """The digests of the messages that the model has already."""
    topic: Query | None = None
    """What preferences must bear on and `vector` stands for, if that is more than the query."""
    vector: Floats | None = None


class MemoryBlock(NamedTuple):
    sources: tuple[Remembered, ...] = ()
    block: str = ""


def select(index: MemoryIndex, question: MemoryQuestion, room: int, most: int, tokenizer: Tokenizer) -> MemoryBlock:
    """Returns the block for a question. `most` is what a question gets if it leans on the past wholly."""
    if not index.words.size:
        return MemoryBlock()
    room, query, packer = min(room, most), question.query, Packer(lambda at: index.at(at).text, tokenizer)
    free = room - tokenizer.count(LEAD_IN)

    def is_new(row: int) -> bool:
        """Says whether the model lacks it. Words said again may have been taken back between, so they are news."""
        text, message = index.text(row), index.message(row)
        is_shown = message.digest in question.said or (len(text) >= SHORTEST_REPEAT and text in question.shown)
        same = packer.by_text.get(text)
        return not is_shown and not (same and index.at(same.position).time >= message.time)

    def offer(rows: Iterable[int], signal: str, limit: int = 0, closely: int = 0, scores: Scores | None = None) -> None:
        """Takes the rows that fit in `limit`, unless the first needs more. The first few are read `closely`."""
        nonlocal free
        hits = {index.hit(row, 0 if scores is None else scores.item(row), signal): row for row in rows}
        close = list(hits)[:closely]

        def group_of(hit: Hit) -> Iterator[Hit]:
            if is_new(hits[hit]):
                yield from _framed(index, hit, with_turn_before=hit in close)
                later = index.later_than(hits[hit]) if hit in close else []
                for row in filter(is_new, [*later, *(index.later_than(max(later))[:1] if later else ())]):
                    yield from _framed(index, index.hit(row, hit.score, "later"))

        used = packer.fill(islice(hits, 1), free, group_of)
        free -= used + packer.fill(islice(hits, 1, None), min(max(LEAST_ROOM, limit), free) - used, group_of)

    vague = query.text if len(query.text) <= VAGUE_CHARACTERS else ""
    for detail in details_in(vague) if len(query.words) <= VAGUE_WORDS else ():
        offer(islice(index.telling(detail), 3), "match", closely=1)
    bearing = _preferences(index, question.topic or query, question.vector)
    offer(bearing, "preference", room // 8, len(bearing))
    if wording("about_me").search(vague):
        offer(_profile(index, index.chunks["time"] - 1e10 * index.of_sort(Sort.OTHER)), "personal", room // 2)
    subject = Query.of(wording("last_time").sub("", wording("about_me").sub("", vague))) if vague else query
    offer(_recent(index, question.now, vague, subject), "recent", room // (2 if len(query.words) <= 3 else 6))
    if subject:
        ranking = index.dialogue.rank(query, question.vector, question.recent)
        rows, share = _matches(index, question, ranking)
        offer(rows, "match", int(share * most), CLOSELY_READ, ranking.scores)
        # A question about the person seldom has the words of its answer: "What do I drive?", "I got a Volvo."
        if query.looks_back and len(query.words) <= 2 and rows:
            offer(index.later_than(rows[0], -1, 5), "later")
        elif query.looks_back and len(query.words) <= 2 and not question.recent:
            offer(_profile(index, index.dialogue.cosines(question.vector)), "personal")

    def quotes(hits: list[Hit]) -> list[Quote]:
        return sorted(map(index.quote, hits), key=lambda quote: quote.message.time)

    hits, text = packer.block(packer.groups, lambda hits: written(quotes(hits), question.now), room)
    return MemoryBlock(tuple(quote.source for quote in quotes(hits)), text)


def _matches(index: MemoryIndex, question: MemoryQuestion, ranking: Ranking) -> tuple[list[int], float]:
    """Returns the rows that match, best first, and the share of the budget that they deserve."""
    query, dialogue, by_user = question.query, index.dialogue, index.dialogue.by_user
    named = [index.words.holders(name) for name in terms(" ".join(_NAME.findall(query.text)))]
    is_particular = (bool(named) and all(map(len, named))) or any(map(is_code, query.words))
    is_sure = query.looks_back or question.vector is None
    if not ranking.share or not (is_sure or _is_related(query, ranking, index, is_particular)):
        # What the person last said of somebody or something that the query names.
        return [row for rows in named for row in rows[by_user[rows]][:-3:-1].tolist()], 0
    best, rest = ranking.order[:BEST_FEW].tolist(), ranking.order
    if dialogue.is_user_quiet:
        is_offered = by_user & (ranking.nearness >= OFFERED_IF_OWN)
        is_offered[rest] = True
        rest = best_first(is_offered, ranking.scores + OWN_WORDS * by_user)
    exchanges = dialogue.messages - ~by_user
    nearby = ((row, at) for row in best for at in range(max(0, row - 2), min(row + 3, len(by_user))))
    beside = [at for row, at in nearby if exchanges[at] == exchanges[row]]
    return [*best, *beside, *rest[:MOST_MATCHES].tolist()], ranking.share


def _is_related(query: Query, ranking: Ranking, index: MemoryIndex, is_particular: bool) -> bool:
    """Asks more of a match than recall does, since a new conversation is mostly about something new."""
    if not is_particular and len(query.words) <= 1 + has_cue(query.text, Cue.SMALL_TALK):
        return False
    found, size = ranking.match, index.words.size
    # One shared word may be chance, even if it is the whole question.
    held = np.bincount(found.chunk, found.credit / found.worth[found.word], size)
    evidence = ranking.nearness - found.coverage * (1 - np.minimum(held / 2, 1))
    if not (is_particular or has_cue(query.text, Cue.FIRST_PERSON)):
        evidence -= np.clip(np.log(size / FEW_CHUNKS), 0, 4) / 10
    return bool((evidence >= np.where(index.dialogue.by_user, RELATED_IF_OWN, RELATED)).any())


def _preferences(index: MemoryIndex, query: Query, vector: Floats | None) -> list[int]:
    """Returns the statements that bear on a question without its words. The more there are, the nearer one must be."""
    if len(query.words) <= 1 and has_cue(query.text, Cue.SMALL_TALK):
        return []
    cosines = index.dialogue.cosines(vector)
    is_general = not (has_cue(query.text, Cue.FIRST_PERSON) or has_cue(query.text, Cue.ADVICE))
    rows = index.best(index.of_sort(Sort.MANNER), index.chunks["time"], MOST_OF_A_SORT)
    for sorts, spread in (IN_GENERAL if is_general else FOR_ONESELF).items():
        among = index.of_sort(*sorts) & ((index.chunks["personal"] > 0) | (Sort.NEWS not in sorts))
        by_chance = spread * math.sqrt(2 * math.log(max(1, among.sum() + 2 * is_general))) * (vector is not None)
        rows += index.best(among & (cosines >= by_chance), cosines, MOST_OF_A_SORT)
    return [row for row in rows if bears_on(index.text(row), query.text, None if vector is None else cosines.item(row))]


def _profile(index: MemoryIndex, scores: Floats) -> list[int]:
    """Returns the rows in which the person speaks of themselves."""
    return index.best((index.of_sort(*Sort) & (index.chunks["personal"] > 0)) | index.of_sort(*LASTING), scores, 60)


def _recent(index: MemoryIndex, now: float, text: str, subject: Query) -> list[int]:
    """Returns outlines of the conversations that a question asks about: the last, those of a day, or all."""
    is_of_us = bool(wording("we").search(text))
    days = days_named(text, now) if is_of_us and (subject.asks_fact or subject.looks_back) else set()
    means_last = wording("last_time").search(text) and (is_of_us or len(subject.words) <= 2)
    count = MOST_OUTLINES if days or wording("all_times").search(text) else int(bool(means_last))
    outlines = filter(None, (_outline(index, at, days) for at in reversed(range(len(index.conversations)))))
    return [row for row in chain(*zip_longest(*islice(outlines, count))) if row is not None]


def _outline(index: MemoryIndex, conversation: int, days: Collection[str]) -> list[int]:
    """Returns a conversation's rows, or those of these days: its last exchange, then the person's turns backwards."""
    rows, is_aside = [], False
    for row in np.flatnonzero(index.chunks["conversation"] == conversation).tolist():
        message, hit = index.message(row), index.hit(row)
        if message.role == "user":
            # An earlier question of this very kind is not where they left off.
            is_short, kinds = len(message.text) <= VAGUE_CHARACTERS // 3, ("last_time", "all_times", "about_me")
            is_aside = is_short and any(wording(kind).search(message.text) for kind in kinds)
        is_edge = not hit.start or hit.stop == len(message.text)
        if is_edge and not is_aside and (not days or (message.was_witnessed and day_of(message.time) in days)):
            rows.append(row)
    questions = [row for row in reversed(rows) if index.chunks["by_user"][row]]
    return [*questions[:1], *rows[-2:], *questions[:12], *rows[:-9:-1]]


def _framed(index: MemoryIndex, hit: Hit, with_turn_before: bool = False) -> Iterator[Hit]:
    """Yields the excerpt, and then its frame."""
    message, (conversation, number) = index.at(hit.position), index.places[hit.position]
    earlier = enumerate(index.conversations[conversation].messages[: number + 1], hit.position - number)
    turns = {at: each for at, each in earlier if each.role == "user" and each.is_recalled}
    text, before = message.text, [at for at in turns if at < hit.position]
    frame = [(at, _opening(turns[at].text)) for at in {*before[:1], *before[-1:] * with_turn_before}]
    frame += [(at, each.sets_up) for at, each in turns.items() if each.sets_up][-2:]
    if message.role == "user" and width(text) <= WHOLE_WIDTH:
        hit = hit._replace(start=0, stop=len(text))
    elif message.role == "user":
        *_, last = sentences(text[-FRAME_WIDTH:])
        frame += [(hit.position, _opening(text)), (hit.position, Span(len(text) - FRAME_WIDTH + last.start, len(text)))]
    yield from (hit, *(Hit(at, *span, hit.score) for at, span in frame))


def _opening(text: str) -> Span:
    return next(chunks(text[: 2 * FRAME_WIDTH], FRAME_WIDTH))
