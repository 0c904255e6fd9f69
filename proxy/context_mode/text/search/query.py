"""Reads what a message asks about: its words, less those of grammar and small talk. "Thanks!" asks about nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from context_mode.text.languages import Cue, cues_of, has_cue, is_question, opens_with, topic_words
from context_mode.text.search.postings import is_unspaced, literals
from context_mode.text.sentences import sentences
from context_mode.text.words import LONGEST_WORD, stem, words

# People ask before what they paste, or after it, so a long message is read at its ends and in its questions.
EDGE, SEARCHED_FOR_QUESTIONS = 500, 10_000
MOST_QUESTIONS, MOST_WORDS = 4, 48
# The weight of a word that is said around the question, and the most that all of those weigh beside its own.
ASIDE, ALL_ASIDES = 0.4, 0.8
# The weight of a word of the message that the question leans on, and of a joint.
BORROWED = JOINT = 0.7
# A question with more words than this stands alone.
FEW_WORDS = 2


@dataclass(frozen=True)
class Query:
    text: str = ""
    """What to embed."""
    words: Mapping[str, float] = field(default_factory=dict)
    """Each word or literal key, with its weight."""
    joints: Mapping[str, float] = field(default_factory=dict)
    """In an unspaced script, the two letters where words meet. They find a name that the dictionary split."""
    asks: bool = False
    asks_fact: bool = False
    """It asks something, and not for advice or work."""
    looks_back: bool = False
    """Its wording says that the answer was given before: "remind me", "where did I…?"."""
    leaning_to_user: float = 1
    """How much likelier than usual the answer is in the user's own words."""

    @classmethod
    def of(cls, message: str, before: str = "") -> "Query":
        """Reads a message. `before` is the same person's previous one, for a question such as "and how much is it?"."""
        searched = edges(message, SEARCHED_FOR_QUESTIONS)
        asking = dict.fromkeys(filter(_asks, (span.of(searched) for span in sentences(searched))))
        questions = [edges(question, EDGE // 2) for question in asking][-MOST_QUESTIONS:]
        asked, text = " ".join(questions), edges(message, EDGE).strip()
        aside = _aside_weight(asked, text)
        parts = [(asked, 1.0), (text, aside)]
        facts = " ".join(question for question in questions if not has_cue(question, Cue.ADVICE))
        is_own, refers_back = has_cue(facts, Cue.FIRST_PERSON), has_cue(text, Cue.REFERS_BACK)
        leaning = 2 if is_own else 0 if refers_back else 1
        if before and asked and leans(text):
            parts.append((before[-EDGE:], BORROWED))
            text = f"{before[-EDGE:]}\n{text}"
        elif len(message) > 2 * EDGE and aside < 1:
            text = asked
        return cls(text, *_weighed(parts), bool(asked), bool(facts), is_own or refers_back, leaning)

    @property
    def is_pleasantry(self) -> bool:
        """Whether it asks nothing, names little, and holds small talk."""
        return not self.asks and len(self.words) <= FEW_WORDS and has_cue(self.text, Cue.SMALL_TALK)

    def __bool__(self) -> bool:
        return bool(self.words)


def leans(text: str) -> bool:
    """Says whether a text points at something that it does not name."""
    named = len(_topic(text))
    return not named or (named <= FEW_WORDS and (has_cue(text, Cue.POINTER) or opens_with(text, Cue.FOLLOWS_ON)))


def edges(text: str, length: int) -> str:
    return text if len(text) <= 2 * length else f"{text[:length]}\n{text[-length:]}"


def _weighed(parts: Sequence[tuple[str, float]]) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the words and literal keys, and the joints. Each has the weight of the first part that holds it."""
    by_stem: dict[str, tuple[str, float]] = {}
    joints: dict[str, float] = {}
    for part, weight in parts:
        said = list(_topic(part))
        del said[MOST_WORDS // 2 : -MOST_WORDS // 2]
        for word in (*said, *literals(part)[:MOST_WORDS]):
            by_stem.setdefault(stem(word), (word, weight))
        joints = {one[-1] + other[0]: JOINT * weight for one, other in pairwise(said) if is_unspaced(one)} | joints
    return dict(by_stem.values()), {key: weight for key, weight in joints.items() if key not in by_stem}


def _asks(sentence: str) -> bool:
    """Says whether a sentence is a question, and not a greeting such as "how are you?"."""
    return is_question(sentence) and not _words_of(sentence, Cue.SMALL_TALK).issuperset(words(sentence))


@lru_cache(maxsize=8)
def _topic(text: str) -> tuple[str, ...]:
    """Returns the words that say what is asked, and not how. Reading one query asks for the same few again."""
    framing = _words_of(text, Cue.REFERS_BACK, Cue.ADVICE, Cue.SMALL_TALK)
    return tuple(word[:LONGEST_WORD] for word in topic_words(text) if word not in framing)


def _words_of(text: str, *cues: Cue) -> set[str]:
    return {word for phrases in cues_of(text, cues).values() for word in words(" ".join(phrases))}


def _aside_weight(asked: str, text: str) -> float:
    """Weighs what is said around a question that can stand alone, such as a client's template, less than it."""
    named = set(_topic(asked))
    if len(named) < FEW_WORDS or (len(named) == FEW_WORDS and has_cue(asked, Cue.POINTER)):
        return 1
    return min(ASIDE, ALL_ASIDES * len(named) / min(len(set(_topic(text)) - named) or 1, MOST_WORDS))
