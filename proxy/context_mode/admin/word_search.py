"""Answers "Did the model see these words?" for one request."""

from collections.abc import Iterable, Iterator

from context_mode.admin.request_types import Delivery, MessageRow, Place, PromptMessage, WordSearch
from context_mode.admin.words import Words
from context_mode.formats.entries import read_message

MOST_MARKS = 200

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


def places_in(messages: Iterable[MessageRow]) -> Iterator[Place]:
    """Yields every text that a model reads in these messages."""
    for each in messages:
        message = read_message(each.message)
        if isinstance(each, PromptMessage):
            yield from (Place(block.kind, None, block.text) for block in each.blocks)
        yield Place(each.role, each.position, each.text)
        yield from (Place("reasoning", each.position, text) for text in filter(None, [message.reasoning]))
        yield from (Place("tools", each.position, text) for text in filter(None, [message.markup]))


def search_words(query: str, client: Iterable[Place], prompt: Iterable[Place], delivery: Delivery) -> WordSearch:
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
    return best, [
        Place(place.kind, place.position, place.text, words.spans(place.text)[:MOST_MARKS])
        for closeness, place in rated
        if closeness == best
    ]
