"""The signs of an English statement that binds later turns: what the speaker avoids, needs, has chosen or works by.

Most are in the first person and the present tense. They are tried in order, from the plainest to the faintest.
"""

import re

from context_mode.context.pins.english_words import ADVERB, CONDITION, MENTAL_VERB, PAST
from context_mode.context.pins.reading import EXPLICIT, FIRM, HINT, LIKELY, POSSIBLE, STRONG, one_of, signs

_SUBJECT = re.compile(r"\b(?<!if )(?<!when )(?:i|we)(?= )")
_SECOND_VERB = re.compile(r"¦i§ (?!will|would|am (?:try|go|look)|want|need|hope)(?:(?! to )[^¦]){1,120} and(?= )")
_I = rf"§(?: {ADVERB}){{0,3}}"
_AM = rf"{_I} (?:am|are|get|feel)(?: {ADVERB}){{0,3}}"
_NOT = rf"{_I} (?:do|can|will|would) not(?: {ADVERB}| ever){{0,2}}"
# An object that points at something in the talk makes a reaction, not a preference.
_GENERIC = (
    r"\b(?! (?:that|this|these|those|your|you|how|what|the (?:way|sound|first|second|last|one)"
    r"|to (?:hear|say|admit))\b)"
)
_AVERSE = one_of(r"""
    dislike|hate|detest|loathe|despise|abhor|avoid|refuse|boycott|shun|oppose|object to|abstain|refrain|dread
    (?:steer|stay|keep|shy) (?:clear|away|off)|prefer|favou?r|insist|require
    would (?:\w+ )?(?:prefer|rather|sooner|hate)
    (?:learn|work|study|focus|concentrate|think|sleep|travel|do) (?:\w+ )?(?:best|better|most \w+)|thrive
    prioriti[sz]e|stick (?:to|with)|adhere to|opt for|gravitate|lean towards?|exclusively|choose (?:not )?to
""")
_UNWILLING = one_of(r"""
    not (?:\w+ ){0,3}(?:fan|into|interested|keen|fond|comfortable|willing|open to|able to|allowed|big on|one for)
    (?:not )?(?:much of )?an? (?:\w+ ){1,2}(?:person|eater|drinker)
    (?:opposed|averse|partial|committed|restricted|limited|prone) to|against
    uncomfortable|uninterested|(?:most|more) (?:productive|comfortable|at ease)|unwilling|unable to
    (?:afraid|scared|terrified|wary|sick|tired) of|only interested
    (?:trying|told) to (?:avoid|cut|limit|quit|stay away)|(?:put|turned) off
    (?:bored|annoyed|overwhelmed|distracted|anxious|dizzy|nauseous|sick) (?:by|in|on|when|around)
    on an? (?:[\w-]+ ){0,3}(?:diet|budget)|an? (?:\w+ )?(?:visual|auditory|hands-on|kinesthetic) learner
""")
_UNPLEASANT = one_of(r"""
    boring|dull|tedious|annoying|irritating|distracting|stressful|overwhelming|exhausting|draining|confusing|hard
    difficult|(?:un|in)(?!ter|cre|der|til|clud|stead|spir|sight|form|trig|valu|iq)\w{4,12}|off-putting|frustrating
    useless|pointless|too
""")
_CHOOSE = (
    r"(?:go(?:ing)? with|stick(?:ing)? (?:with|to)|us(?:e|ing)|adopt|keep(?! (?:each|going|in))|drop"
    r"|stay(?:ing)? (?:on|with)|switch(?:ing)? to|standardi[sz]e)"
)

_UPSETS = one_of(r"""
    (?:bore|annoy|irritate|bother|disgust|scare|frighten)s? me
    (?:overwhelm|confuse|distract|frustrate|exhaust|drain|upset|lose)s? me
    (?:terrif|horrif)(?:y|ies) me|(?:put|turn|stress|freak|creep|wear|trip|scare)s? me (?:off|out|up)
    (?:not|never) (?:agreed? with|appeal\w* to|work\w* for) me
    (?:gives?|makes?) me (?:a )?(?:headache|migraine|hives|rash|sick|ill|nause|dizzy|anxi|uncomfortable|itch|nervous)\w*
""")
_RULED_OUT = one_of(r"""
    not (?:really )?(?:for me|my (?:thing|style|cup of tea|scene)|an option)|deal.?breaker|non.negotiable|a must for
    a no-go|a no for (?:me|us)
    out of the question|off the table|(?:too \w+|a (?:nightmare|problem|struggle)|no good) for (?:me|us)
    the only (?:\w+ ){1,3}i§ (?:can |will )?(?!ha|kn|rem|think)
""")
_HAS = r"(?:am|are|is|have|has|get|gets|use|keep|eat|follow|went|suffer from|live with|take)"
_MODIFIERS = rf"(?:(?!(?:\w+ing|to|for|about|in|some|{PAST}) )[\w-]+ |diagnosed with |been ){{0,3}}"
_AFFECTED = rf"{_MODIFIERS}{CONDITION}\b(?! (?:recipe|dish|meal|option|food|restaurant|friend)s?\b)"
_WE = r"(?:we§|(?:our|my|the|this) (?:team|company|project|repo|codebase|ci|linter|client|editor))"

STANCES = (
    *signs(
        EXPLICIT,
        "preference",
        rf"§ (?:\w+ly |also |all )?{_HAS} {_AFFECTED}",
        rf"my(?<!\wmy)(?: \w+(?: \w+)? (?:\w+ly |also )?{_HAS})? {_AFFECTED}",
        rf"¦(?:as an?|being) {_AFFECTED}",
    ),
    *signs(
        FIRM,
        "preference",
        rf"{_I} (?:(?:want|would like) to (?=avoid|stay|steer))?{_AVERSE}{_GENERIC}",
        rf"{_NOT} (?:like|enjoy|stand|bear|tolerate|handle|afford|care for|eat|drink){_GENERIC}",
        rf"{_AM} {_UNWILLING}{_GENERIC}",
        rf"{_I} have (?:[\w-]+[ ¦]){{0,4}}(?:aversion|preference|dislike|distaste|fear of|objection"
        rf"|(?:rule|policy) against)",
        rf"{_I} have (?:no|zero|little) (?:interest|patience|desire|tolerance)",
        rf"{_I} (?:will |can |would )?(?:never|only|no longer|rarely|seldom) "
        rf"(?!(?:{PAST}|would|could|have|know|forget|just|really|wish|hope|get|imagine)\b)\w",
        rf"{_I} (?:follow|keep|maintain|observe|eat) an? (?:[\w-]+ ){{1,4}}(?:diet|lifestyle)",
        rf" {_RULED_OUT}\b",
        r"¦my (?:\w+ )?(?:preference|pet peeve) is",
        (r" me\b", rf"\b{_UPSETS}\b"),
        r"my \w+ (?:can|does|will) not (?:have|eat|drink|stand|handle|tolerate|walk|climb|swim)\b(?! an? )",
    ),
    *signs(
        FIRM,
        "decision",
        rf"we§(?: have| had)?(?: {ADVERB}| finally)? "
        rf"(?:decided|agreed|chose|chosen|picked|settled|opted|ruled out|rejected)\b",
        rf"\b(?:let us|we§ (?:will|shall|are(?: going to)?))(?: {ADVERB})? (?:not )?{_CHOOSE}\b",
        r"\b(?:(?:final|the|our|my) (?:decision|choice|call) is|(?:it|that) is (?:decided|settled|final))\b",
        r"^¦(?:settled|agreed|final answer)¦(?!i |that |it )",
    ),
    *signs(
        STRONG,
        "preference",
        rf"{_I} (?:do|can|will) not(?: {ADVERB}| ever){{0,2}} (?!{MENTAL_VERB}\b)\w+{_GENERIC}",
        rf"{_I} find (?!that|myself|out)[^¦]{{1,80}}\b{_UNPLEASANT}\b",
        rf"{_I} (?:like|love|enjoy|choose|pick|use|take|buy|value) [^¦]{{1,80}}\b"
        rf"(?:(?:more|better|rather) than|instead of|over)\b",
        r"¦my (?:\w+ )?(?:knee|back|stomach|skin|eye|hip|leg|body|wrist|doctor)s? "
        r"(?:can not|does not|do not|will not|forb)",
    ),
    *signs(
        LIKELY,
        "preference",
        rf"{_NOT} (?:want|wish|need any|have (?:a|an|access|the budget)){_GENERIC}"
        r"(?! (?:specific|particular|strong|prefer\w+|clue|lot|problem|question|to (?:be|have|miss|waste|lose))\b)",
        rf"{_I} (?:value|care (?:\w+ )?about|struggle (?:with|to)|suffer from|gave up|quit){_GENERIC}",
        rf"{_I} have (?:a hard time|trouble|difficulty|no (?:car|access|way to|time for|experience))\b",
        rf"{_I} (?:need|want|like) (?:all|every\w*|my \w+|things)\b[^¦]{{0,60}}\b(?:to be|in|{PAST})\b",
        rf"{_I} (?:like|enjoy) \w+s (?:that|which|with|where)\b",
        rf"{_I} (?:skip|pass on|cut out|stay off){_GENERIC}",
        rf"{_I} need [^¦]{{1,80}}\b(?:wherever|whenever|every|at all times)\b"
        rf"|¦i§ always (?:need|want|choose|pick|buy|book)\b",
        r"\b(?:(?:important|essential) (?:to|for) me (?:that|to)|matters? most to me"
        r"|(?<!what )(?<!one )works? (?:best|better) for me)\b",
    ),
    *signs(
        LIKELY,
        "decision",
        rf"i§(?<!think i§)(?: have| will| am)?(?: {ADVERB})? (?:decided (?:on|against|not to|to {_CHOOSE})"
        r"|(?:go|stick)(?:ing)? with|settled on|ruled out|(?:chose|picked) [^¦]{1,60} over)\b",
        r"¦(?:going with|decided (?:on|to)|switch(?:ing)? to) "
        r"|¦(?!how|what|there|here)[\w.+-]+(?: [\w.+-]+)? it is\W?(?:$|¦)",
        r"^¦[\w.+-]+ over [\w.+-]+ ?(?:\W?$|¦|for|because)",
    ),
    *signs(
        LIKELY,
        "rule",
        rf"¦(?:(?:in|on|at) (?:this|our) \w+ )?{_WE}(?: {ADVERB})? "
        r"(?:use|write|follow|deploy|runs? on|target|support|name|store|indent|keep|require|reject|enforce|expect"
        r"|forbid)s?\b",
        r"¦(?:in|for|across|throughout) (?:this|our|the whole) (?:project|repo\w*|codebase|team|company)¦?"
        r"(?![^¦]{0,20}\bi\b)"
        rf"[^¦]{{0,60}}\b(?:(?:is|are) (?:always )?{PAST}|uses?|go(?:es)?|lives?|means?)\b",
        r"\b(?:my|our|the) (?:\w+ )?(?:budget|deadline|limit|cap|convention|rule|policy) is (?!to\b)[^?]{2,200}$",
    ),
    *signs(
        POSSIBLE,
        "rule",
        r"^¦(?!it |he |she |th)\w+ (?:go(?:es)?|belongs?) (?:in|under|through|next to) ",
        rf"^¦we§ (?!{PAST}|are|have|will|can|should|need)\w+ [^¦]{{0,60}}\b(?:before|after) \w+ing\b",
        r" (?:is|are) (?:frozen|read-only|locked|deprecated|not to be)\b",
        r"(?<!^)¦[^¦]{1,40} are (?:fine|ok)\W?$",
    ),
    *signs(
        HINT,
        "preference",
        rf"¦i§ (?:{ADVERB} )?(?:like|love|enjoy|adore){_GENERIC}(?! (?:it|them|the|all|my)\b)",
        rf"¦i§ (?:always|usually|normally|generally|typically|mostly|tend to) (?!{PAST}\b)\w",
        rf"{_AM} (?:an? (?:\w+ )?(?:fan of|beginner)|into){_GENERIC}|¦my favou?rite \w+ (?:\w+ )?(?:is|are)\b",
    ),
    *signs(HINT, "decision", r"i§(?: have| will)? (?:decided|go with|stick with)\b|¦(?:my|our|the) (?:\w+ )?goal is\b"),
)


def with_speaker(clauses: str) -> str:
    """With `§` before each verb whose subject is the speaker, as both are in "I work nights and avoid mornings"."""
    return _SECOND_VERB.sub(r"\g<0>§", _SUBJECT.sub(r"\g<0>§", clauses))
