"""The signs of an English remark about the assistant's answers, which binds them without giving an order.

"Latin names in parentheses would be lovely" has no imperative and no "I". What gives it away is that it is about
the answers and takes a side. These signs are tried when the others find nothing likely.
"""

from context_mode.context.pins.english_words import ANSWER, FORM, OTHER_VERB, PAST, TASK_VERB, VERB
from context_mode.context.pins.reading import FAINT, FIRM, LIKELY, POSSIBLE, STRONG, one_of, signs

_PARTS = one_of(rf"""
    {FORM}|answers|replies|responses|(?:your|each|every|an) {ANSWER}
    wording|vocabulary|language|examples|analog(?:y|ies)|mnemonics|attention span
    metaphors?|jokes?|puns?|humou?r|sarcasm|swearing|adjectives|adverbs|parenthes[ie]s|lists|steps|hints|spoilers
    links|references|a source|numerals|digits|decimals|walls? of text|summar(?:y|ies)|recap|takeaways?
    small talk|alphabetical|chronological|white ?space|miles|kilomet(?:er|re)s|grams|bottom line
""")
_TAKES_A_SIDE = one_of(r"""
    best|better|plenty|enough|fine|ideal(?:ly)?|preferably|rather|only|please\W{0,2}$|ought|should|needs|appreciated
    would be|go(?:es)? (?:in|first|last|at)|(?:for|to|helps?|suits?) me
    helps?|hates?|annoy\w*|useless|unnecessary
    (?:can|do|does|will) not|no|without|(?:left|comes?) out|too(?! short)|easier|harder|fewer|less
""")
# A remark is short. It is no story, plan, task or change of mind, and does not point at one answer.
_A_REMARK = (
    rf"^(?!.{{150}})(?!.{{0,150}}(?:\b(?:(?:i|we|he|she|they) (?:have |just )?{PAST}|was|were|had|i will|let me know)\b"
    rf"|¦(?:please )?{TASK_VERB} |\b(?:now|again)\W?$|\b(?:these|those)\b))(?!¦(?:thank|that|this|i think))"
)
_SAYS = rf"(?:{VERB}|bring up|talk|are (?:not sure|unsure)|do not know)"

REMARKS = (
    *signs(
        FIRM,
        "rule",
        rf"\b(?:per|(?:in|with|after|of) (?:each|every)) (?:{ANSWER}|turn)\b|\b{ANSWER}s? of yours\b",
        r"\bas long as we (?:are )?(?:talk|chat)|\b(?:make it|as|one|ground|house) (?:an? )?rules?(?: that|¦)",
    ),
    *signs(
        STRONG,
        "rule",
        rf"\b(?:any|every|all|whatever|when|whenever)\w{{0,5}} (?:\w+ ){{0,2}}you {_SAYS}\b",
        r"¦(?:it|that) (?:would|\w+ly helps|helps)\b[^¦]{0,40}\b(?:if|when) (?:you|the|each|every|things)\b",
        r"\b(?:important|essential|crucial|vital|helpful|best|agree|request|ask|hope)(?: \w+ me)? that you\b",
        r"\b(?:while|as|whenever) we (?:talk|chat|discuss|go (?:on|along|through))\b|\bwherever possible\b",
        r"¦(?:please )?(?:picture yourself|play (?:the|an?|devil)|role.?play|take on the)",
        r"¦(?:please )?(?:think of me as|imagine (?:you|i) |(?:talk|speak) to me|go easy on|spare me|bear with my)",
        r"¦(?:please )?(?!let|call|text|e?mail)\w+ me (?:when|whenever|if) i\b|\beli5\b",
        r"¦(?:please )?be (?:\w+ ){1,3}with me\b|¦you are (?:now )?my [^¦]{1,60}\b(?:for|in) this\b",
    ),
    *signs(
        LIKELY,
        "rule",
        (rf"\b{_TAKES_A_SIDE}(?!\w)", rf"\b{_PARTS}\b", _A_REMARK),
        r"\b(?:one|1) (?:\w+ ){0,2}at a time\W{0,2}(?:¦|$)|¦(?:side note|one more thing|p\.?s\.?|heads up)¦(?!i )",
    ),
    *signs(
        POSSIBLE,
        "rule",
        r"^¦(?:nothing|no) (?:too )?\w+ or \w+|^¦(?!i |we )[\w/ -]{2,30} (?:only¦|rather than |instead of )",
        r"¦i am not (?:looking for|after|asking for) |\bi (?:do not )?want to (?:hear|read)\b(?! more| about| your)",
        r"\b(?:no need to|you (?:need not|do not (?:have|need) to)|goes for you|no matter (?:which|how)|if poss\w*)\b",
        r"¦(?:let me|wait) [^¦]{1,40}\bbefore you\b|¦wait for me\b|¦if you (?:would|could|do not mind)\W{0,2}$",
        r"^¦please (?:an? )?\w+ (?:before|ahead of|after|with) (?:any|every|each)",
        r"\bdrives? me (?:up the wall|crazy|mad|nuts)\b|¦i (?:respond|react) (?:well|best|badly) to\b",
    ),
    *signs(
        FAINT,
        "rule",
        (rf"\b{_PARTS}\b", _A_REMARK, r"^(?!¦(?:i|we|our|it|he|she|they|there) )"),
        (rf"\byour {ANSWER}s\b|\byou (?:will|would) (?:be )?{_SAYS}|^¦(?:whenever|wherever|whichever) ", _A_REMARK),
        (rf"^¦{OTHER_VERB}[^¦]{{0,60}}\b(?:every|each)\w{{0,5}}\b", _A_REMARK),
    ),
)
