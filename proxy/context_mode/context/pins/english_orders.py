"""The signs of an English order that binds later turns: its scope outlasts the turn, or it is about form.

They are tried in order, from the plainest to the faintest, on a sentence as `english_clauses` lays it out.
"""

from context_mode.context.pins.english_words import (
    ADVERB,
    ANSWER,
    FORM,
    MANNER_VERB,
    MEASURE,
    ONWARD,
    OTHER_VERB,
    PAST,
    TASK_VERB,
    VERB,
)
from context_mode.context.pins.reading import EXPLICIT, FIRM, HINT, LIKELY, POSSIBLE, STRONG, one_of, signs

# Moods: the imperative, a ban, a duty, a wish, and an order with no verb.
_GO = r"¦(?:please )?(?:(?:only|always|\w{2,12}ly) )?"
_BAN = (
    r"¦(?:please )?(?:do not(?! (?:you|know|think|have|see|get|feel|remember|mind|forget)\b)|avoid|refrain"
    r"|(?:steer|stay) (?:clear|away)"
    r"|stop \w+ing)\b"
)
_MUST = one_of(r"""
    must|shall|should (?:not|never|always|only|all)|(?:has|needs) to|(?:have|need|ought|is|are) to be|may (?:not|only)
    (?:is|are) (?:not |never |strictly )?(?:allowed|permitted|required|forbidden|prohibited|banned|mandatory|off.limits)
    can only|can not (?:exceed|go (?:above|over|below|past)|be (?:more|longer|later|over|\w+ed))
""")
_SUBJECT = r"¦(?!(?:what|which|how|why|where|who|should|is|are|do|does|i|we should|maybe)\b)(?:[^¦ ]{1,40} ){0,12}?"
_DUTY = rf"{_SUBJECT}(?<!\bi )(?<!\bthat )(?<!\bwhat )(?:{_MUST}|should)\b"
_WISH = one_of(rf"""
    \b(?:i|we) (?:{ADVERB} )?(?:want|need|expect|prefer|would (?:like|prefer|love|appreciate)|like)\b
    ¦it would (?:\w+ )?(?:help|be \w+) (?:if|to have)\b
""")
_VERBLESS = (
    r"¦(?:please )?(?:no|only|max(?:imum)?|at (?:most|least)|under|less|fewer) "
    r"|¦[^¦]{2,40} (?:only|tops|max)\W{0,3}(?:¦|$)"
)
_HOW = rf"{_GO}{MANNER_VERB}\b|{_BAN}|{_DUTY}"
_COMMAND = rf"{_GO}(?:{VERB}|{OTHER_VERB})\b|{_BAN}|¦please \w"
_ORDER = rf"{_COMMAND}|{_DUTY}"
_ANY_MOOD = rf"{_ORDER}|{_VERBLESS}|{_WISH}"

# Scopes.
_EVERY = one_of(rf"""
    (?:every|each|all|any|future|subsequent)(?: \w+){{0,3}} (?:{ANSWER}|question|turn)s?|your (?:\w+ )?{ANSWER}s
    (?:next|following|upcoming|remaining) (?:\w+ )?(?:question|answer|message|turn)s
    (?:everything|anything|whatever|(?:every|each|any|all) \w+) (?:you|i) \w+|(?:every|each|any) ?time|whenever
""")
_THE_ANSWER = (
    r"\b(?:(?:your|the|every|each) (?:\w+ )?(?:answer|reply|response|output)|answers|replies|responses|your tone)\b"
)
_TRIGGER = one_of(r"""
    you (?!have|can|could|know|need|want|do not mind|think)|\w+ing |in doubt|unsure
    i (?:ask|say|type|send|give|write|paste)
""")
_NO_STORY = rf"^(?!.{{0,300}}\b(?:(?:i|we) (?:will|am|plan|hope|think|would|have|{PAST})|was|were)\b)"

ORDERS = (
    *signs(
        EXPLICIT,
        "rule",
        (rf"\b{ONWARD}\b", rf"{_ANY_MOOD}|\b{FORM}\b"),
        (rf"¦{ONWARD}\W{{0,2}}\w|\bfrom (?:now|here) on|\bgoing forward|\bat all times", _NO_STORY),
        rf"¦(?:please )?(?:never|do not ever) (?!(?:{PAST}|a|an|the|too|\w{{3,12}}ing|\w{{2,12}}[^s\W]s)\b)\w",
        rf"¦(?:please always |always (?:{VERB}|{OTHER_VERB}|do|try)\b|always\W{{0,2}}$)",
        (r"\b(?:sure|careful)(?: to| you| that you)? (?:always|never)\b|\balways\W{0,2}$", _HOW),
        (rf"\b{_EVERY}\b", rf"{_HOW}|{_GO}{TASK_VERB} (?:all|every|each|your)\b"),
        (rf"¦(?:\w+ )?{_EVERY}\b(?! (?:is|are|was|were|have))|\b(?:time|whenever) you\b", _ORDER),
        r"¦(?:please )?(?:call me|address me|refer to me|under no circ|on no account|at no point)",
    ),
    *signs(
        FIRM,
        "rule",
        (r"\b(?:must|should|shall) (?:always|never)\b", _DUTY),
        (rf"\b{_EVERY}\b", rf"\b{FORM}\b", _ANY_MOOD),
        (_THE_ANSWER, rf"{_HOW}|{_WISH} (?:\w+ ){{0,3}}{ANSWER}s?\b|{_GO}\w+ (?:your|the|two|\d) (?:\w+ )?{ANSWER}"),
        (_THE_ANSWER, rf"\b{FORM}\b|\b(?:needs?|gets?|ends?|starts?) (?:an?|with) ", _NO_STORY),
        rf"{_GO}(?:answer|reply|respond|speak|talk|write)(?: to| with)?(?: me| back)? "
        rf"(?:in|with|using|only|as|like|without|\w+ly)\b",
        rf"¦(?:when|if|before|after|unless|while) {_TRIGGER}[^?]{{0,200}}(?:{_COMMAND})(?! (?:me know|a|an|some)\b)",
    ),
    *signs(
        STRONG,
        "rule",
        (rf"\b{FORM}\b", rf"{_HOW}|{_VERBLESS}|¦it would (?:\w+ )?(?:help|be \w+) if"),
        rf"{_BAN}|¦(?:please no|no more) |\bno need (?:for you )?to {VERB}\b",
        rf"^¦(?!(?:{TASK_VERB}|please|yes|yeah|sure|go|more|that|the|i)\b)[^¦]{{3,40}}¦please\W{{0,3}}$",
        rf"¦(?:please )?{MANNER_VERB} [^¦]{{0,80}}\b"
        rf"(?:before|unless|until|whenever|everywhere|wherever|(?:in|with|for|to|after) (?:all|every|each))\b",
        r"¦nb¦(?!you (?:are|got|can)\b)[^?]{6,300}$",
    ),
    *signs(
        LIKELY,
        "rule",
        rf"{_SUBJECT}(?<!\bi )(?<!\bthat )(?<!\bwhat ){_MUST}\b",
        r"¦(?:please )?(?:use|stick|make sure|ensure|be sure|treat|assume|prefer|favou?r|default to|act as|pretend)\b",
        rf"¦(?:please )?(?:only {VERB}|{VERB} (?:only|all|every|everything)|keep (?:the|all|my|our|it|\w+s))\b",
        r"¦(?:please )?(?:ask (?:me )?first|leave [^¦]{1,40}(?:alone|untouched|as (?:is|it is|they are)))\b",
        r" (?:without (?:using|mentioning)|in all (?:lower|upper|cap)"
        r"|appears? (?:at (?:most|least)|exactly|only|no more))",
        (MEASURE, _NO_STORY, rf"^(?!¦(?:[^¦]{{0,30}}¦)?(?:please )?{TASK_VERB}[^¦]{{0,200}}\bin \d)"),
        rf"{_GO}{VERB} [^¦]{{1,60}}\b(?:rather than|instead of) |{_GO}{VERB} [^¦]{{1,40}} first¦",
        rf"¦(?:nothing|nobody|no one) (?:gets|goes|is {PAST}|may|can)\b[^¦]{{0,60}} (?:without|unless|until|before)\b",
    ),
    *signs(
        POSSIBLE,
        "rule",
        r"¦(?:please )?(?:skip|omit|exclude|follow|cite|name|spell|round|sort|indent|store|limit|sign|warn|wait for"
        r"|be|stay) ",
        r"^¦(?:all|every|each) [^¦?]{1,40} (?:needs?|requires?|go(?:es)?|gets?|lives?|uses?|takes?|carr(?:y|ies)) ",
        r"¦(?<!^¦)(?:no|nothing) (?!one|longer|matter|less|more|specific|particular)[\w-]+(?: [\w-]+){0,3}\W?$",
        rf"^¦(?:please )?(?:{VERB}|{OTHER_VERB}) [^¦]{{0,80}}\b(?:as|in|into|using) (?:an? )?(?:\w+ )?"
        rf"(?:table|json|markdown|bullet|\w*list|plain)",
    ),
    *signs(
        HINT,
        "rule",
        rf"{_GO}(?!go|get|say|talk|call|make){MANNER_VERB} |{_DUTY}|^¦no \w+(?: \w+){{0,4}}\W?$",
        (rf"\b{FORM}\b", _COMMAND),
        rf"{_GO}(?!{TASK_VERB}|let|take|see|look|try|enjoy|wish){OTHER_VERB} (?:the|your|all|any|every|each)\b",
        r"^¦(?:you are (?:now )?(?:an?|my) |(?:all|every) [^¦?]{1,40} (?:is|are) )",
    ),
)
