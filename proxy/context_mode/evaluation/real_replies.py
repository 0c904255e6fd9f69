"""Scores a turn that has no labels. Its evidence is what the real reply borrowed and only folded text held."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from context_mode.context.reply_evidence import Borrowed, borrowed, lost
from context_mode.context.transcript import Transcript
from context_mode.evaluation.cases import Conversation
from context_mode.evaluation.contenders import CaseSender, SentPrompt
from context_mode.evaluation.scores import Coverage, Result
from context_mode.evaluation.scoring import share_answered
from context_mode.formats.entries import is_setting
from context_mode.formats.message import Json, Message

# Forks of one conversation open alike, and are no strangers to each other.
OPENING = 2


@dataclass(frozen=True)
class Judge:
    """Finds the evidence of one conversation's turns, and counts them in `coverage`."""

    sender: CaseSender
    coverage: Coverage
    strangers: Sequence[Json]
    """Messages of other conversations, from which no reply here can have borrowed."""

    def evidence(self, transcript: Transcript, reply: Message, prompts: Iterable[SentPrompt]) -> list[Borrowed]:
        """Returns what the reply took from text that any policy left out. It is the same for every contender."""
        self.coverage.turns += 1
        whole = [*transcript.system, *transcript.messages]
        left = [sent.unfolded for sent in prompts if sent.unfolded is not None and list(sent.unfolded) != whole]
        if not left:
            return []
        self.coverage.folded += 1
        evidence = [one for one in borrowed(transcript, reply) if not all(map(one.is_in, left))]
        self.coverage.with_evidence += bool(evidence)
        self._try_strangers(transcript, reply, min(left, key=len))
        return evidence

    def _try_strangers(self, transcript: Transcript, reply: Message, unfolded: Sequence[Message]) -> None:
        kept = set(unfolded)
        folded = [at for at, message in enumerate(transcript.messages) if message not in kept]
        if not folded or len(folded) > len(self.strangers):
            return
        swaps = dict(zip(folded, self.strangers, strict=False))
        entries = [swaps.get(at, entry) for at, entry in enumerate(transcript.raw)]
        swapped = Transcript.read(entries, transcript.tokenizer, known=self.sender.known)
        self.coverage.swapped += 1
        self.coverage.by_chance += bool(lost(swapped, unfolded, reply))


def strangers_to(conversations: Sequence[Conversation], number: int) -> list[Json]:
    """Returns as many messages of other conversations as this one has, if there are so many."""
    own = _history(conversations[number])
    following = (conversations[at % len(conversations)] for at in range(number + 1, number + len(conversations)))
    others = (history for history in map(_history, following) if history[:OPENING] != own[:OPENING])
    return list(islice(chain.from_iterable(others), len(own)))


def _history(conversation: Conversation) -> list[Json]:
    return [entry for entry in conversation.messages if not is_setting(entry)]


def scored(evidence: Sequence[Borrowed], result: Result, sent: SentPrompt) -> Result:
    missing = [one for one in evidence if not one.is_in(sent.messages)]
    points = [one.text for one in evidence]
    return replace(
        result,
        kept=100 * (1 - len(missing) / len(evidence)),
        lost=tuple(f"{one.text} (from: {one.source})" for one in missing),
        tokens=sent.tokens,
        answer=sent.answer,
        answered=None if sent.answer is None else 100 * share_answered(points, sent.answer),
        fallbacks=sent.fallbacks,
    )
