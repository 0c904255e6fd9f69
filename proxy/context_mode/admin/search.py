"""Finds an operator's words in a session's messages, and says whether the model saw them in one request."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import regex

from context_mode.admin.request_types import Delivery, MessageRow, Place, PromptMessage, WordSearch
from context_mode.context.speakers import own_words
from context_mode.errors import DamagedRecordError, RequestError
from context_mode.formats.entries import read_message
from context_mode.formats.message import RESULT_ROLES, Message
from context_mode.jobs import compute_if_slow
from context_mode.sessions.keys import Part, session_key
from context_mode.sessions.records import RequestRecord
from context_mode.sessions.texts import all_steps, text_in
from context_mode.storage.store import Store

LONGEST_QUERY = 200
EXCERPT = 140
BEFORE_A_MATCH = 40
MOST_MARKS = 200

_LOOK_ALIKE = ("'’‘ʼ", '"“”„«»', "-‐‑–—")
_IN_WORD = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
_EDGE = rf"(?:(?<!{_IN_WORD})|(?!{_IN_WORD})|(?<=\\[nrt]))"
_SPACE = r"(?:\s|\\[nrt])+"

# What is said when the prompt holds the words, and when it does not.
_VERDICTS: dict[Delivery, tuple[str, str]] = {
    "answered": ("The model saw {}", "The model did not see {}"),
    "trial": (
        "With the policy on, the model would have seen {}",
        "With the policy on, the model would not have seen {}",
    ),
    "refused": ("The request was refused, so the model did not see {}",) * 2,
    "failed": ("No answer came, so the model may never have seen {}. The prompt had it", "The model did not see {}"),
    "cut": ("The model's server cut the prompt, so it may not have seen {}. It was sent", "The model did not see {}"),
    "abandoned": ("The client left before any answer, so the model may never have seen {}",) * 2,
}


@dataclass(frozen=True)
class Words:
    """The words of a search. Letter case, the shape of a quotation mark and JSON's escapes make no difference."""

    patterns: dict[str, regex.Pattern[str]]
    phrase: regex.Pattern[str]

    @classmethod
    def of(cls, query: str, *, whole: bool = False) -> "Words":
        """Reads a query. A word also matches a part of a longer one, unless `whole` is set."""
        if len(query) > LONGEST_QUERY:
            raise RequestError(f"A search takes at most {LONGEST_QUERY} characters.", param="q")
        words = unicodedata.normalize("NFC", query).split()
        return cls({word: _pattern([word], whole) for word in words}, _pattern(words, whole))

    def found_in(self, text: str) -> set[str]:
        return {word for word, pattern in self.patterns.items() if pattern.search(text)}

    def all_in(self, text: str) -> bool:
        return all(pattern.search(text) for pattern in self.patterns.values())

    def closeness(self, text: str) -> int:
        """Returns 3 if the text has the phrase, 2 if one line has all the words, 1 if the text has, and else 0."""
        if not self.all_in(text):
            return 0
        return 3 if self.phrase.search(text) else 2 if any(map(self.all_in, text.split("\n"))) else 1

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Returns where the phrase is, or failing that where each word is."""
        patterns = [self.phrase] if self.phrase.search(text) else self.patterns.values()
        return sorted(match.span() for pattern in patterns for match in pattern.finditer(text))

    def excerpt(self, text: str) -> str:
        """Returns a line of the text around the phrase, or around the longest of the words that it holds."""
        start, _ = max(self.spans(text), key=lambda span: span[1] - span[0], default=(0, 0))
        return excerpt(text, max(0, start - BEFORE_A_MATCH))


def excerpt(text: str, start: int = 0) -> str:
    line = " ".join(text[start : start + 4 * EXCERPT].split())
    is_cut = len(line) > EXCERPT or start + 4 * EXCERPT < len(text)
    return f"{'…' * (start > 0)}{line[:EXCERPT].rstrip()}{'…' * is_cut}"


def _pattern(words: list[str], whole: bool) -> regex.Pattern[str]:
    phrase = _SPACE.join("".join(map(_spellings, word)) for word in words)
    return regex.compile(f"{_EDGE}{phrase}{_EDGE}" if whole else phrase, regex.IGNORECASE)


def _spellings(letter: str) -> str:
    if letter.isascii() and letter.isalnum():
        return letter
    alike = {*next((group for group in _LOOK_ALIKE if letter in group), letter), letter.lower(), letter.upper()}
    escaped = {json.dumps(each)[1:-1] for each in alike} | ({"&lt;"} if letter == "<" else set())
    forms = sorted({*alike, *escaped, unicodedata.normalize("NFD", letter)}, key=len, reverse=True)
    return f"(?:{'|'.join(map(regex.escape, forms))})"


@dataclass(frozen=True)
class StoredMessages:
    """The messages of every branch of one session. A damaged message is passed over."""

    chain: Mapping[str, tuple[str, str]]
    texts: Mapping[str, bytes]

    @classmethod
    async def load(cls, store: Store, session: str) -> "StoredMessages":
        chain, texts = [await store.fields(session_key(session, part)) for part in (Part.CHAIN, Part.TEXTS)]
        return cls(await compute_if_slow(all_steps, chain, texts), texts)

    def excerpt_with(self, sought: Words, known: set[str]) -> str | None:
        """Quotes the message with most of the words, if the messages hold every word that is not `known` already."""
        # A trimmed history has each message under many prefixes.
        texts = map(self._text, {text: prefix for prefix, (_, text) in self.chain.items()}.values())
        matches = {text: words for text in texts if (words := sought.found_in(text))}
        best = max(matches, key=lambda text: len(matches[text]), default="")
        return sought.excerpt(best) if known.union(*matches.values()) == set(sought.patterns) else None

    def opening(self, record: RequestRecord) -> str:
        """Returns how a request's newest message begins: with a person's own words, or with the calls it answers."""
        for place, message in enumerate(filter(None, map(self._message, self._back_from(record.view.prefix, set())))):
            if place and message.calls:
                return excerpt("Result of " + ", ".join(map(" ".join, message.calls)))
            if message.role not in RESULT_ROLES:
                own = own_words(message)
                return excerpt(message.full_text[own[0].start if own else 0 :])
        return ""

    def first_sent(self, sought: Words, records: Sequence[RequestRecord]) -> dict[str, str]:
        """Maps each request that first brought a message with all the words to an excerpt of that message."""
        passed: set[str] = set()
        brought = ((each.id, self._text(at)) for each in records for at in self._back_from(each.view.prefix, passed))
        return {request: sought.excerpt(text) for request, text in brought if sought.all_in(text)}

    def _back_from(self, prefix: str, passed: set[str]) -> Iterator[str]:
        while prefix in self.chain and prefix not in passed:
            passed.add(prefix)
            yield prefix
            prefix, _ = self.chain[prefix]

    def _text(self, prefix: str) -> str:
        return f"{message.full_text}\n{message.reasoning}" if (message := self._message(prefix)) else ""

    def _message(self, prefix: str) -> Message | None:
        with suppress(DamagedRecordError, KeyError, TypeError):
            return read_message(text_in(self.texts, self.chain[prefix][1]))
        return None


def places_in(messages: Iterable[MessageRow]) -> Iterator[Place]:
    """Yields every text that a model reads in these messages."""
    for each in messages:
        message = read_message(each.message)
        if isinstance(each, PromptMessage):
            yield from (Place(block.kind, None, block.text) for block in each.blocks)
        yield Place(each.role, each.position, each.text)
        others = {"reasoning": message.reasoning, "tools": message.markup}
        yield from (Place(kind, each.position, text) for kind, text in others.items() if text)


def search_words(query: str, client: Iterable[Place], prompt: Iterable[Place], delivery: Delivery) -> WordSearch:
    """Compares where the words are in what the client sent and in the prompt, and gives the verdict."""
    client = list(client)
    # "Tea" is not in "instead", unless the operator has typed only a part of a word.
    words = Words.of(query, whole=True)
    words = words if any(words.all_in(place.text) for place in client) else Words.of(query)
    (sent_closeness, sent), (seen_closeness, seen) = _best(words, client), _best(words, prompt)
    lacking, absent = _lacking(words, seen), _lacking(words, [*sent, *seen])
    quoted, (if_held, if_not) = f"“{' '.join(query.split())}”", _VERDICTS[delivery]
    if absent:
        verdict = f"{absent} is not in this request."
    elif lacking:
        verdict = f"{if_not.format(quoted)}." + (f" The prompt lacks {lacking}." if seen else "")
    elif seen_closeness < sent_closeness:
        verdict = f"{if_not.format(quoted)} as the client sent it. The prompt has these words only apart."
    else:
        verdict = f"{if_held.format(quoted)}{'' if seen_closeness else ', in separate places'}."
    return WordSearch(verdict, not lacking and seen_closeness >= sent_closeness, sent, seen)


def _lacking(words: Words, places: list[Place]) -> str:
    held = {word for place in places for word in words.found_in(place.text)}
    lacking = " ".join(word for word in words.patterns if word not in held)
    return lacking and f"“{lacking}”"


def _best(words: Words, places: Iterable[Place]) -> tuple[int, list[Place]]:
    """Returns the places that have the words closest together, and how close that is."""
    rated = [(words.closeness(place.text), place) for place in places if words.found_in(place.text)]
    best = max((closeness for closeness, _ in rated), default=0)
    closest = (place for closeness, place in rated if closeness == best)
    return best, [replace(place, marks=words.spans(place.text)[:MOST_MARKS]) for place in closest]
