"""Lays an English sentence out for reading: a mark before each clause, and nothing that only looks like a rule."""

import re

from context_mode.context.pins.english_words import ANSWER, ONWARD, VERB, spelt_out
from context_mode.context.pins.reading import CLAUSE, one_of

_QUOTED = re.compile(r"\"[^\"]{1,300}\"|“[^”]{1,300}”|`[^`]{1,300}`|(?<!\w)'[^']{1,200}'(?!\w)")
# Idioms, encouragement, guesses, suppositions, reported speech and thanks.
_EMPTY = one_of(rf"""
    never ?mind|(?:never|do not|not) (?:ever )?(?:give up|quit|lose hope|stop (?:believ|dream|try|chas)\w+)
    do not (?:worry|hesitate|get me wrong|be (?:afraid|shy|sorry|a stranger)|let (?:it|that|any\w+)|sweat|they|we)
    (?:i|we) (?:must|have to|should) (?:say|admit|confess|have)|must[ -](?:see|try|visit|read|watch|do|haves)
    (?:that|this|you|they|he|she|there) must (?:have|feel|be(?! \w+ed (?:in|by|as|with)| in | under | at | no ))
    must (?:have (?:been|felt|taken|a lot|so)|feel)
    must be (?:so|such|really|quite|very|pretty|great|nice|fun|hard|tough|incredible|wonderful|awesome|\w+ing)
    ^must (?:be|have)|keep (?:it up|up|going|at it|on|me (?:posted|updated)|in touch|\w+ing)|as always|take care
    stay (?:safe|strong|positive|tuned)|no (?:problem|worries|way|doubt|wonder|pressure|rush|idea|thanks)
    (?:do|did|should|would|could|can|shall|will|may|might|am|have|unless|whether|wish) (?:i|we)(?= )
    (?<!what )(?:said|says|told \w+|claims?|heard|taught \w+)(?: that|:|,)? (?:i|we|you|to|never|always)\b[^,;]{{0,80}}
    (?:(?:thanks|thank you)(?: \w+ much)? for|appreciate|love|liked) (?:all )?(?:your|the) (?:\w+ ){{0,2}}{ANSWER}s?
    (?:hard|difficult) to (?:believe|imagine)
""")
_IS_EMPTY = re.compile(rf"\b{_EMPTY}\b")
_REQUEST = one_of(r"""
    (?:can|could|would(?! you like)|will(?! you be)) you(?: please| mind)?
    (?:i|we) (?:\w+ ){0,2}(?:want|need|like|expect|ask) you to
    (?:prefer|rather|appreciate|(?:love|like) it|great|helpful|nice)(?: it)? (?:if |that )?you(?: could| would| did)?
    you (?:must|should|shall|need to|have to|are to|ought to|will(?= only| always| never| not| act| re))|kindly
    would it be (?:possible to|too much to ask(?: for| that you)?)
    is it (?:possible|ok|okay) (?:for you )?to(?= skip| keep| leave| avoid| drop| stick| always| only)
    (?:(?<!to )(?<!will )remember|do not forget|^try|be careful|your (?:job|task|role) is) to
""")
_IS_REQUEST = re.compile(rf"\b{_REQUEST}\b")
_NOTA_BENE = re.compile(
    r"(?:^|(?<=[,;] )|(?<=\band )|(?<=\bbut )|(?<=\balso )|(?<=\bjust ))(?:please )?"
    r"(?:remember(?! (?:to|when|how|what|the|our|those)\b)|note(?= that)|(?:keep|bear) in mind|for future reference)"
    r"(?: that)?\b"
)
_OPENER = one_of(r"""
    and|but|so|also|oh|ok|okay|now|then|just|well|yes|hey|actually|btw|by the way|plus|first|lastly|finally|again
    however|instead|right(?=$)|\d{1,2}[.)]|[-*•#]{1,4}
""")
_BREAK = re.compile(
    r"[,;:(\]—–…](?!\d)|\.\.|(?<=\w\w\w)[.!] | - | (?=(?:and|but|so|then|please) )|(?<=now on) |(?<=ing forward) "
)
_OPENERS = re.compile(rf" ?(?:{_OPENER}(?: |$)){{0,4}}(?P<please>(?:please (?:{_OPENER} )?){{1,3}}(?P<no>not )?)?")
_COMMANDS = re.compile(rf"(?:please|do not|never|always|only|{VERB})\b")
_STANDS_ALONE = re.compile(
    rf"(?:please|do not|i|we|my|you|your|the|all|every|each|no|when|whenever|if|{ONWARD}|keep (?:it|your|the)"
    rf"|(?:always |only |never )?(?:answer|reply|respond))\b"
)
_ASKS = re.compile(
    r"(?:what|which|how|why|where|who|_|is|are|does|did|do you|should|would|any|have you|(?:when|can) (?:is|do|a))\b"
)


def laid_out(sentence: str) -> str:
    """Every way of asking becomes "please". Questions are left out, and a verb joined to a statement stays in it."""
    plain = _IS_EMPTY.sub("_", _QUOTED.sub("‹›", spelt_out(sentence)))
    is_question = "?" in plain[-3:]
    pieces, commanding, asking = [], False, False
    for piece in _BREAK.split(_NOTA_BENE.sub("nb,", _IS_REQUEST.sub(" please", plain))):
        clause = _OPENERS.sub(_opening, piece.strip(), count=1)
        alone = bool(_STANDS_ALONE.match(clause))
        asking = is_question and (bool(_ASKS.match(clause)) or (asking and not alone))
        if asking:
            pieces.append(_aside_in(clause))
        elif piece.lstrip().startswith(("and ", "then ")) and pieces and not (commanding or alone):
            pieces.append(f" {piece.strip()}")
        elif clause:
            commanding = bool(_COMMANDS.match(clause)) or (commanding and not alone)
            pieces.append(CLAUSE + clause)
    return "".join(pieces)


def _opening(match: re.Match[str]) -> str:
    return "please do not " if match["no"] else "please " if match["please"] else ""


def _aside_in(question: str) -> str:
    """What a question takes for granted: "where can we eat given that I am vegan?"."""
    granted = re.search(r"\b(?:since|because|as|given(?: that)?|considering(?: that)?) (?=(?:i|we|my) )", question)
    return CLAUSE + question[granted.end() :] if granted else ""
