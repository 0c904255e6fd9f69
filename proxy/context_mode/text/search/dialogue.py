"""Ranks the chunks of conversations for a query, and judges how much the query needs them.

Each signal is measured in standard deviations, so that they can be added whatever their scales. The weights are in the
same unit.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from context_mode.text.languages import Cue, has_cue
from context_mode.text.search.matching import Clue, Match, Scores, match
from context_mode.text.search.need import Need, need_of
from context_mode.text.search.postings import Numbers, WordIndex
from context_mode.text.search.query import Query
from context_mode.text.search.vectors import Floats, Vectors

Marks = NDArray[np.bool_]

WORDS = 0.6
MEANING = 0.8
CONTEXT = 1.0
# A topic, once named, is taken as read for a while: this much of a word is left one chunk later, or earlier.
CARRIED_ON = 0.9
CARRIED_BACK = 0.8
# What a message gains of the match of the one so far before it (an answer follows its question), or after it.
LENT = {-2: 0.33, -1: 0.5, 1: 0.35, 2: 0.22}
LENT_WITHIN_MESSAGE = 0.5
LINK = 0.5
LEADS = 3
# A longer chunk points nowhere in particular.
BRIEF_TOKENS = 40
FAVOURED = 4.0
USER = 3.0
QUIET_SHARE = 0.35
NEWS = 0.7
BULK = 0.2
# A chunk is related if it stands out from the median by this share of what the best one does.
RELATED = 0.03
AKIN = 0.15


@dataclass(frozen=True, eq=False)
class Dialogue:
    """Chunks in the order they were said. Arrays have an item for each."""

    words: WordIndex
    vectors: Vectors | None
    messages: Numbers
    """Its message's number. Messages are neighbours if their numbers are."""
    by_user: Marks
    tokens: Numbers
    personal: Numbers | None = None
    """What `personal_signs` gives for it."""

    @cached_property
    def is_user_quiet(self) -> bool:
        """Long replies hold a question's words by their bulk alone."""
        return bool(self.tokens[self.by_user].sum() < QUIET_SHARE * self.tokens.sum())

    @cached_property
    def news(self) -> Scores:
        """How likely a chunk is to be wanted, whatever the topic. News is short and personal, and brings new words."""
        signs = np.log1p(np.minimum(self.words.debuts / 2, 4)) + (0 if self.personal is None else self.personal)
        news: Scores = NEWS * signs - BULK * np.log(self.tokens + 5)
        return news


@dataclass(frozen=True, eq=False)
class Ranking:
    order: Numbers
    """The chunks that are worth quoting, best first."""
    scores: Scores
    nearness: Scores
    """For each chunk, its own likeness to the query in words and meaning together, from about 0 to 2."""
    share: float
    """Of the budget. It is 0 if nothing bears on the query."""
    reason: str


def personal_signs(text: str) -> int:
    """One if its author speaks of themselves, and one more if it says when."""
    return has_cue(text, Cue.FIRST_PERSON) + has_cue(text, Cue.RELATIVE_TIME)


def rank(
    dialogue: Dialogue,
    query: Query,
    vector: Floats | None,
    *,
    recent: Collection[str] = (),
    favoured: Marks | None = None,
    text_of: Callable[[int], str] | None = None,
    gated: bool = True,
) -> Ranking:
    """`recent` has the stems of the latest turns, which the model sees anyway. `favoured` marks the chunks that the
    query points at by their speaker or place. With `text_of`, a second step is taken from the best chunks. Unless
    `gated`, a query that anything bears on gets the whole budget.
    """
    size = dialogue.words.size
    found = match(query, dialogue.words)
    cosines = dialogue.vectors.cosines(vector) if dialogue.vectors and query else None
    likeness = cosines[0].astype(np.float64) if cosines else np.zeros(size)
    meaning = np.minimum(likeness, cosines[1]) if cosines else None
    if favoured is not None:
        query = replace(query, looks_back=True)
    need = need_of(query, found, meaning, dialogue.by_user, recent, is_pointed=favoured is not None)
    nearness = found.coverage + (0 if meaning is None else meaning)
    if not need.share:
        return Ranking(np.empty(0, np.intp), np.zeros(size), nearness, 0, need.reason)
    if not gated:
        need = Need(1, need.reason)
    scores = _with_neighbours(WORDS * _standard(found.strength) + MEANING * _standard(likeness), dialogue.messages)
    scores += CONTEXT * _standard(_context(found.clues, size))
    if favoured is not None:
        scores += FAVOURED * favoured
    links = _links(dialogue, found, scores, text_of) if text_of and need.only is None else np.zeros(size)
    scores += LINK * links
    tied = (found.coverage > 0) | (nearness > AKIN) | (links > 1) | (False if favoured is None else favoured)
    rows = np.flatnonzero(_related(tied, scores, dialogue) if need.only is None else need.only)[::-1]
    user = USER * (query.leaning_to_user if dialogue.is_user_quiet else query.leaning_to_user > 1)
    scores = (scores + dialogue.news + user * dialogue.by_user).round(4)
    # Of two that score the same, the later comes first.
    return Ranking(rows[np.argsort(-scores[rows], kind="stable")], scores, nearness, need.share, need.reason)


def _related(tied: Marks, scores: Scores, dialogue: Dialogue) -> Marks:
    """Those that stand out at all, and are tied to the query, or answer one that is, or briefly lead up to one."""
    median = np.median(scores)
    stands_out = scores - median >= RELATED * (scores.max() - median)
    anchors = dialogue.messages[tied & stands_out]
    leads_up = np.isin(dialogue.messages, anchors - 1) & (dialogue.tokens <= BRIEF_TOKENS)
    related: Marks = (np.isin(dialogue.messages, (anchors, anchors + 1)) | leads_up) & stands_out
    return related


def _with_neighbours(own: Scores, messages: Numbers) -> Scores:
    reach = max(LENT)
    places = messages - messages[0] + reach
    best = np.zeros(places[-1] + reach + 1)
    np.maximum.at(best, places, own)
    lent = np.max([share * best[places + gap] for gap, share in LENT.items()], axis=0)
    scores: Scores = own + LENT_WITHIN_MESSAGE * (best[places] - own) + lent
    return scores


def _context(clues: Sequence[Clue], size: int) -> Scores:
    """Each word counts once, by its nearest occurrence: "the phone is …" then gains from the name just before it."""
    onward = -math.log(CARRIED_ON) * np.arange(size)
    backward = -math.log(CARRIED_BACK) * np.arange(size)
    context = np.zeros(size)
    for clue in (clue for clue in clues if clue.chunks.size):
        logs = np.full(size, -np.inf)
        logs[clue.chunks] = np.log(clue.credit)
        after = np.maximum.accumulate(logs + onward) - onward
        before = np.maximum.accumulate(logs[::-1] + backward) - backward
        context += np.exp(np.maximum(after, before[::-1]))
    return context


def _links(dialogue: Dialogue, found: Match, scores: Scores, text_of: Callable[[int], str]) -> Scores:
    """The second step: "how old is Lin?" finds "Lin is my cousin", which leads to "my cousin turned 30"."""
    links = np.zeros(len(scores))
    leads = np.lexsort((-scores, -found.coverage))[:LEADS].tolist()
    for place, lead in enumerate(leads, 1):
        if found.coverage[lead] and dialogue.tokens[lead] <= BRIEF_TOKENS:
            strength = match(Query.of(text_of(lead)), dialogue.words).strength
            strength[lead] = 0
            # A lead gains as much as it can lend, so that it stays ahead of what it leads to.
            strength[lead] = strength.max()
            links = np.maximum(links, _standard(strength) / math.sqrt(place))
    return links


def _standard(scores: Scores) -> Scores:
    spread = scores.std()
    return (scores - scores.mean()) / spread if spread > 1e-6 else np.zeros(len(scores))
