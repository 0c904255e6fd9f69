"""Ranks the chunks of conversations for a query, and judges how much of its budget the query deserves.

The signals of the ranking are measured in standard deviations, so that they can be added, and so are their weights.

What is brought sits after the cached prompt, so it is paid for in full, and in a long conversation nearly any word has
come up by chance. So the share of the budget grows with the evidence that the past holds the query, and falls with the
part of it that the latest turns hold already. Wording only lowers the evidence that is needed.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from context_mode.text.languages import Cue, has_cue, topic_words
from context_mode.text.search.postings import Match, Numbers, Scores, WordIndex
from context_mode.text.search.query import Query
from context_mode.text.words import stem

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

UNRELATED = "nothing earlier is related"
A_FEW_WORDS = "a few earlier words bear on the request"
COVERED = "the latest turns cover the question"

WORDS, MEANING, LINK, NEWS, BULK, USER, FAVOURED = 0.6, 0.8, 0.5, 0.7, 0.2, 3.0, 4.0
# A topic, once named, is taken as read for a while: this much of a word is left one chunk later, or earlier.
CARRIED_ON, CARRIED_BACK = 0.9, 0.8
# What a chunk gains of the best match in the message so far from its own. An answer follows its question.
LENT = {-2: 0.33, -1: 0.5, 1: 0.35, 2: 0.22}
LEADS, BRIEF_TOKENS = 3, 40
# A chunk is related if it stands out from the median by this share of what the best does, and is this near the query.
STANDS_OUT, AKIN = 0.03, 0.15
# The centre of a few chunks is mostly those chunks, so it is drawn towards zero as if by this many more.
DAMPING = 4
# A weak match gets LITTLE of the budget. A question of fact gets SOME, since its answer may be a step from the match.
LITTLE, SOME = 0.05, 0.15
# These are cosines. By chance the likest of a thousand chunks reaches about 0.3.
ALIKE, AGREES = 0.3, 0.1
# A few words tell something at this surprise, and if they are this share of a query, or of a follow-up.
RARE, TELLING = 0.62, (0.08, 0.25)
# The latest turns hold the first of these shares of any query by chance, and the second of a follow-up.
FOLLOWS_UP = (0.15, 0.45)


class Scale(NamedTuple):
    """How a kind of query earns its share. Each pair is where something begins to count, and where it counts fully."""

    surprise: tuple[float, float]
    evidence: tuple[float, float]
    lead_of_latest_turns: tuple[float, float]
    most_share: float
    reason: str


LOOKS_BACK = Scale((0, 1), (0.1, 0.3), (0.1, 0.4), 1, "the question looks back, and earlier messages match")
ASKS_FACT = Scale((0.5, 1.7), (0.18, 0.38), (-0.1, 0.2), 1, "earlier messages match the question")
ASKS_ADVICE = Scale((0.2, 1.5), (0.2, 0.5), (-0.15, 0.15), 0.6, "earlier messages bear on the request")
OTHER = Scale((0.7, 1.9), (0.22, 0.5), (-0.15, 0.15), 0.5, "earlier messages bear on the message")


class Ranking(NamedTuple):
    order: Numbers
    """The chunks that are worth quoting, best first."""
    scores: Scores
    nearness: Scores
    """For each chunk, its own likeness to the query in words and meaning together, from about 0 to 2."""
    match: Match
    share: float
    """Of the budget. It is 0 if nothing bears on the query."""
    reason: str


@dataclass(frozen=True, eq=False)
class Dialogue:
    """Chunks in the order in which they were said. Arrays have an item for each."""

    words: WordIndex
    vectors: Floats
    """Each has length one, or is zero for a chunk that has none."""
    messages: Numbers
    """Its message's number. Messages are neighbours if their numbers are."""
    by_user: Mask
    tokens: Numbers
    personal: Numbers
    """What `personal_signs` gives for it."""

    @cached_property
    def is_user_quiet(self) -> bool:
        """Whether replies are most of the text. They then hold a question's words by their bulk alone."""
        return bool(self.tokens[self.by_user].sum() < 0.35 * self.tokens.sum())

    def cosines(self, vector: Floats | None) -> Floats:
        """Returns each chunk's likeness to a vector, or zeros if the vector is missing or another embedder's."""
        if vector is None or vector.shape != self.vectors.shape[1:]:
            return np.zeros(len(self.vectors), np.float32)
        # Not `@`: BLAS wakes a pool of threads, and rounds by how many there are.
        return np.asarray(np.einsum("ij,j->i", self.vectors, vector))

    def rank(
        self,
        query: Query,
        vector: Floats | None,
        recent: Collection[str] = (),
        favoured: Mask | None = None,
        text_of: Callable[[int], str] | None = None,
    ) -> Ranking:
        """Ranks the chunks. `recent` has the stems of the latest turns, which the model sees anyway.

        `favoured` marks the chunks of a speaker whom the query names. With `text_of`, the best chunks lead to others.
        """
        found = self.words.match(query.words, query.joints)
        likeness, meaning = self._likeness(vector if query else None)
        nearness = found.coverage + (0 if meaning is None else meaning)
        share, reason, only = self._need(query, found, meaning, recent, favoured is not None)
        if not share:
            return Ranking(np.empty(0, np.intp), np.zeros_like(nearness), nearness, found, 0, reason)
        scores = _with_neighbours(WORDS * _standard(found.strength) + MEANING * _standard(likeness), self.messages)
        scores += _standard(_context(found)) + (0 if favoured is None else FAVOURED * favoured)
        if only is None:
            scores += LINK * (links := self._links(found, scores, text_of))
            is_tied = (found.coverage > 0) | (nearness > AKIN) | (links > 1) | (False if favoured is None else favoured)
            only = self._related(is_tied, scores) | (found.coverage > found.coverage.max() / 2)
        user = USER * (query.leaning_to_user if self.is_user_quiet else query.leaning_to_user > 1)
        scores = (scores + self._news + user * self.by_user).round(4)
        return Ranking(best_first(only, scores), scores, nearness, found, share, reason)

    @cached_property
    def _news(self) -> Scores:
        """How likely a chunk is to be wanted, whatever the topic. News is short and personal, and brings new words."""
        signs = np.log1p(np.minimum(self.words.debuts / 2, 4)) + self.personal
        return np.asarray(NEWS * signs - BULK * np.log(self.tokens + 5))

    @cached_property
    def _centre(self) -> tuple[Floats, Floats, Floats]:
        """The mean vector, and each chunk's cosine with it and distance from it."""
        is_embedded = self.vectors.any(axis=1)
        centre = self.vectors.sum(axis=0) / np.float32(is_embedded.sum() + DAMPING)
        along = self.cosines(centre)
        return centre, along, np.where(is_embedded, np.sqrt(np.maximum(1 - 2 * along + centre @ centre, 1e-6)), np.inf)

    def _likeness(self, vector: Floats | None) -> tuple[Scores, Scores | None]:
        """Returns the cosines as seen from the centre, where what all chunks share is gone, and a more wary measure.

        From the centre of a repetitive history, any question is like its one odd message, so the second is also capped
        by the plain cosine. It is None where meaning cannot be judged.
        """
        if vector is None or not (plain := self.cosines(vector)).any():
            return np.zeros(len(self.vectors)), None
        centre, along, distances = self._centre
        offset = vector - centre
        centred = ((plain - along - centre @ offset) / distances / max(np.linalg.norm(offset), 1e-3)).astype(np.float64)
        return centred, np.minimum(centred, plain)

    def _need(
        self, query: Query, found: Match, meaning: Scores | None, recent: Collection[str], names_speaker: bool
    ) -> tuple[float, str, Mask | None]:
        """Returns the share of the budget, the reason for it, and the chunks that may be quoted, if not all."""
        looks_back = query.looks_back or names_speaker
        if not self.words.size or not (query or names_speaker) or (query.is_pleasantry and not looks_back):
            return 0, UNRELATED, None
        scale = LOOKS_BACK if looks_back else ASKS_FACT if query.asks_fact else ASKS_ADVICE if query.asks else OTHER
        # Shared words may be chance, even if they are the whole question.
        evidence = found.coverage * _ramp(found.surprise, scale.surprise)
        agrees = True if meaning is None else meaning > AGREES
        if meaning is not None:
            evidence = np.maximum(evidence, np.where(meaning > ALIKE, (evidence + meaning) / 2, 0))
        is_recent = np.array([stem(word) in recent for word in found.words], np.bool_)
        best, covered = 1 if names_speaker else evidence.max(), found.worth[is_recent].sum() / (found.worth.sum() or 1)
        share = scale.most_share * _ramp(best, scale.evidence) * (1 - _ramp(covered - best, scale.lead_of_latest_turns))
        if share > SOME:
            return float(share), scale.reason, None
        # A chunk is close if it has rare words that the latest turns lack: literals, or words of the user's own.
        is_literal = np.array([word[0] == "#" for word in found.words], np.bool_)
        tells = ~is_recent[found.word] & (is_literal[found.word] | (self.by_user & agrees)[found.chunk])
        telling = np.bincount(found.chunk, found.credit * tells, self.words.size)
        is_close = (telling > RARE * self.words.rarity(1)) & (found.coverage > np.interp(covered, FOLLOWS_UP, TELLING))
        is_named = (found.coverage * np.minimum(found.surprise, 1) > TELLING[1]) & agrees
        if query.asks_fact and (is_close | is_named).any():
            share = max(share, SOME * (1 - _ramp(covered, FOLLOWS_UP)))
        if share > LITTLE:
            return float(share), scale.reason, None
        is_close |= looks_back & (evidence > max(scale.evidence[1], covered / 2))
        return (
            (LITTLE, A_FEW_WORDS, is_close) if is_close.any() else (0, COVERED if covered > best else UNRELATED, None)
        )

    def _links(self, found: Match, scores: Scores, text_of: Callable[[int], str] | None) -> Scores:
        """Takes a second step: "how old is Lin?" finds "Lin is my cousin", which leads to "my cousin turned 30"."""
        links, matched = np.zeros_like(scores), np.flatnonzero(found.coverage)
        for place, lead in enumerate(matched[np.lexsort((-scores[matched], -found.coverage[matched]))[:LEADS]], 1):
            if text_of and self.tokens[lead] <= BRIEF_TOKENS:
                strength = self.words.match(dict.fromkeys(topic_words(text_of(lead)), 1.0)).strength
                # A lead gains as much as it can lend, so that it stays ahead of what it leads to.
                strength[lead] = np.delete(strength, lead).max(initial=0)
                links = np.maximum(links, _standard(strength) / math.sqrt(place))
        return links

    def _related(self, is_tied: Mask, scores: Scores) -> Mask:
        """Marks the chunks that stand out, and are tied to the query, or answer one that is, or briefly lead to one."""
        median = np.median(scores)
        stands_out = scores - median >= STANDS_OUT * (scores.max() - median)
        is_anchor = np.zeros(self.messages[-1] + 2, np.bool_)
        is_anchor[self.messages[is_tied & stands_out]] = True
        leads_up = is_anchor[self.messages + 1] & (self.tokens <= BRIEF_TOKENS)
        return np.asarray((is_anchor[self.messages] | is_anchor[self.messages - 1] | leads_up) & stands_out)


def personal_signs(text: str) -> int:
    """Counts one if the text's author speaks of themselves, and one more if it says when."""
    return has_cue(text, Cue.FIRST_PERSON) + has_cue(text, Cue.RELATIVE_TIME)


def best_first(among: Mask, scores: Scores | Floats) -> Numbers:
    """Returns the marked rows by falling score. Of two that score the same, the later comes first."""
    rows = np.flatnonzero(among)[::-1]
    return rows[np.argsort(-scores[rows], kind="stable")]


def _with_neighbours(own: Scores, messages: Numbers) -> Scores:
    places = messages - messages[0] + max(LENT)
    best = np.zeros(places[-1] + max(LENT) + 1)
    np.maximum.at(best, places, own)
    return np.asarray((own + best[places]) / 2 + np.max([part * best[places + gap] for gap, part in LENT.items()], 0))


def _context(found: Match) -> Scores:
    """Counts each word once, by its nearest occurrence: "the phone is …" then gains from the name just before it."""
    onward, backward = np.outer(-np.log([CARRIED_ON, CARRIED_BACK]), np.arange(len(found.coverage)))
    held, rows = np.unique(found.word, return_inverse=True)
    logs = np.full((len(held), len(onward)), -np.inf)
    logs[rows, found.chunk] = np.log(found.credit)
    after = np.maximum.accumulate(logs + onward, axis=1) - onward
    before = np.maximum.accumulate(logs[:, ::-1] + backward, axis=1) - backward
    return np.asarray(np.exp(np.maximum(after, before[:, ::-1])).sum(axis=0))


def _standard(scores: Scores) -> Scores:
    offsets = scores - scores.sum() / len(scores)
    spread = math.sqrt((offsets * offsets).sum() / len(scores))
    return np.asarray(offsets / spread) if spread > 1e-6 else np.zeros(len(scores))


def _ramp(value: Scores | float, limits: tuple[float, float]) -> Scores:
    return np.asarray(np.interp(value, limits, (0, 1)))
