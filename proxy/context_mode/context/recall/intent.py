"""What a question's wording says of where its answer lies. The wording is a hint: the gate also weighs the matches."""

import re
from dataclasses import dataclass

from context_mode.context.recall.thesaurus import people_in
from context_mode.context.recall.words import words
from context_mode.context.text import plain, sentences

_SAID = (
    r"(?:said|told|gave|wrote|made|listed|showed|shared|sent|mentioned|recommended|suggested|provided|proposed"
    r"|described|explained|created|generated|quoted|discussed|talked|decided|agreed|chose|picked|settled|asked)"
)
_CHINESE_SAID = r"(?:说|提|讲|聊|推荐|建议|给|写|列|告诉|讨论|定)"
_REFERS_BACK = re.compile(
    r"\b(?:earlier|previously|last time|remind me|do you (?:remember|recall)|recap|so far"
    r"|(?:go(?:ing)?|get|come) back to|(?:previous|last|our|this) (?:conversation|chat|discussion|session)s?"
    r"|(?:I|we)(?:'ve)? (?:brought up|raised|asked about)|(?:across|throughout) (?:\w+ ){1,2}(?:sessions|requests)"
    r"|(?:summary of|summari[sz]e) (?:how |what |all |everything |the \w+ (?:\w+ )?)?(?:my|our|I|we)"
    rf"|(?:I|we) (?:\w+ )?(?:mentioned|told you|said)|we(?:'ve| \w+)? {_SAID}"
    rf"|(?:what|which|who|where|when|why|how|the)\b[^.?!]{{0,60}}\b(?:did you|you(?:'ve| \w+)? {_SAID}|again\?))"
    r"|之前|以前|先前|此前|前面|上次|刚才|早些|当时|来着|还记得|回顾|回到|那位|那个人|[这那][些几]个?人"
    rf"|{_CHINESE_SAID}到?过|[你我们]{_CHINESE_SAID}.?的",
    re.IGNORECASE,
)
_ASSISTANTS_WORDS = re.compile(
    rf"\byou(?:'ve| \w+)? {_SAID}|\b(?:did you|remind me|your (?:answer|list|code|suggestion|recommendation)s?)\b"
    r"|\b(?:previous|last|our) (?:conversation|chat|discussion)|\bwe (?:discussed|talked)"
    rf"|[你您].{{0,4}}{_CHINESE_SAID}",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"\?|^\W{0,3}(?:what|which|who|whose|when|where|why|how|did|tell me|list|name|summari[sz]e)\b"
    r"|什么|多少|多[大高久长远重]|[哪谁几吗呢啥]|是否|是不是|有没有|怎么|如何|告诉我|列出|总结|^说说",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    r"\b(?:(?:recommend(?:ations?)?|suggest(?:ions?)?|advi[cs]e|tips?|ideas|help|should (?:I|we)|(?:can|could) (?:I|we)"
    r"|how (?:do|would) (?:I|we)|how (?:to|can|should|could)|what (?:should|could|would you)|are there any"
    r"|what are some|tell me an?|(?:best|good|effective) ways?|are the best"
    r"|do you (?:think|have|know))\b|^(?:plan|find|pick|choose)\b"
    r"|(?:can|could|would) you (?!tell me (?:wh|how (?:many|much|long|old)|my|the)|remind|confirm))"
    r"|推荐|建议|帮我|给我|怎么办|怎么做|如何|应该|有什么好",
    re.IGNORECASE,
)
_SEVERAL = re.compile(
    r"\b(?:how (?:many|much|often|has|have)|all|every\w*|each|both|total|list|order|summar\w+|recap|compare"
    r"|than|between|(?:what|which) (?:\w+ )?(?:are|were|\w{2,}[^\Ws]s (?:do|did|have|has)))\b"
    r"|哪些|几[个只次位种]|[一总]共|所有|分别|总结|列出|情况|[比最都]",
    re.IGNORECASE,
)
_PEOPLE = re.compile(r"[这那][些几]个?人|[几多少]个?人|哪些人|那位|那个人|谁")
_FIRST_PERSON = re.compile(r"\b(?:I|my|mine|we|our)\b|(?<![帮给诉])我|咱", re.IGNORECASE)
_OWNED = re.compile(r"\b(?:my|our) (?:(?:favou?rite|current|new|old|first|last) )?(\w+)", re.IGNORECASE)
_JUST_NOW = re.compile(r"\b(?:(?:I|you|we) just|just now|a (?:moment|minute) ago)\b|刚才|刚刚", re.IGNORECASE)
_AT_THE_START = re.compile(
    r"\b(?:(?:at|in) the (?:very )?(?:start|beginning)|first (?:thing|question|message))\b"
    r"|[最一]开始|最初|第一(?:个问题|[句条])",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\b(?:it|its|that|there|they|them|their|he|she|his|her)\b|[它他她]|那[个家里儿边]", re.IGNORECASE
)
_WHAT_ABOUT = re.compile(r"^\W{0,3}(?:and|what about|how about)\b|^那|呢\W?$", re.IGNORECASE)
# How people ask, as opposed to what they ask about. The numbers of a sum name nothing either.
_ASKING = re.compile(
    rf"\b(?:{_SAID}|say|tell|mention|recommend(?:ations?)?|suggest(?:ions?)?|remind|remember|recall|earlier"
    r"|previous(?:ly)?|conversation|chat|wonder(?:ing)?|confirm|know|want(?:ed)?|(?:going|looking) (?:back|through|for)"
    r"|follow up|tips?|advice|help|give|explain|good|best|great|continue|go on|go ahead|sure"
    r"|^(?:write|draft|create|make|show))\b"
    r"|继续|好的|之前|以前|先前|前面|上次|刚才|提到过?|提过|说过|还?记得|告诉|帮我|给我|推荐"
    r"|\b\d{1,9} ?(?:[+*×^]|times|plus|minus|divided by|乘以|除以) ?\d{1,9}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Intent:
    refers_back: bool
    fact_questions: str
    """Its sentences that ask something, and not for advice or work."""
    asks_own_fact: bool
    owned: frozenset[str]
    """The words that follow "my" or "our"."""
    requests: bool
    about_user: bool
    """The user's own words are the likelier source."""
    about_assistant: bool
    about_people: bool
    """It asks which of the people mentioned, and may name none of them."""
    wants_several: bool
    """It counts, lists, compares or goes through a person, so no one message settles it."""
    just_now: bool
    at_the_start: bool

    @classmethod
    def of(cls, question: str) -> "Intent":
        text = plain(question)
        parts = [span.of(text) for span in sentences(text)]
        facts = [part for part in parts if _QUESTION.search(part) and not _REQUEST.search(part)]
        requests = bool(_REQUEST.search(text))
        about_assistant = bool(_ASSISTANTS_WORDS.search(text))
        names_relation = not text.isascii() and bool(people_in(words(text)))
        return cls(
            refers_back=bool(_REFERS_BACK.search(text)),
            fact_questions=" ".join(facts),
            asks_own_fact=any(map(_FIRST_PERSON.search, facts)) or (names_relation and bool(facts)),
            owned=frozenset(words(" ".join(_OWNED.findall(text)))),
            requests=requests,
            about_user=(requests or names_relation or bool(_FIRST_PERSON.search(text))) and not about_assistant,
            about_assistant=about_assistant,
            about_people=bool(_PEOPLE.search(text)),
            wants_several=names_relation or bool(_SEVERAL.search(text)),
            just_now=bool(_JUST_NOW.search(text)),
            at_the_start=bool(_AT_THE_START.search(text)),
        )

    @property
    def asks_fact(self) -> bool:
        return bool(self.fact_questions)


def topic_of(question: str) -> str:
    return _ASKING.sub(" ", question)


def may_change_subject(question: str) -> bool:
    """With no pronoun to tie it, "what about X?" may open another subject."""
    return not _PRONOUN.search(question)


def is_elliptical(question: str) -> bool:
    """It points at something that it does not name: "and its address?", "那电话呢？"."""
    return bool(_PRONOUN.search(question) or _WHAT_ABOUT.search(question))
