"""Reads an English sentence for what binds later turns, by its mood, person, scope and habit, never by its topic.

An order binds when its scope outlasts the turn, or when it is about the form of answers. A statement
binds when it is in the first person and the present tense and says what the speaker avoids, needs or chose.
"""

import re

from context_mode.context.pins.english_clauses import laid_out
from context_mode.context.pins.english_words import (
    ADVERB,
    ANSWER,
    CONDITION,
    FORM,
    MANNER_VERB,
    MENTAL_VERB,
    NUMBER,
    ONWARD,
    PAST,
    TASK_VERB,
    VERB,
)
from context_mode.context.pins.reading import (
    EXPLICIT,
    FIRM,
    HINT,
    LIKELY,
    Reading,
    first_reading,
    one_of,
    sign,
    strongest,
)

ONCE = re.compile(r"\b(?:this (?:time|once)|(?:just|only) (?:for )?(?:this|today)\b|for this (?:one|question|answer))")

_GO = r"¦(?:please )?(?:(?:only|always|\w{2,12}ly) )?"
_MODAL = one_of(r"""
    must|shall|should|(?:has|have|needs?|ought|is|are) to be|(?:has|needs) to|may (?:not|only)|can only
    (?:is|are) (?:not |never |strictly )?(?:allowed|permitted|required|forbidden|prohibited|banned|mandatory|off.limits)
    can not (?:exceed|be (?:more|longer|later|over|\w+ed))
""")
_NOT_ASKED = r"¦(?!(?:what|which|how|why|where|who|should|is|are|do|does|any|i|we should|maybe)\b)"
_DUTY = rf"{_NOT_ASKED}(?:[^¦ ]{{1,40}} ){{0,12}}?(?<!\bi )(?<!\bthat )(?<!\bwhat ){_MODAL}\b"
_BAN = r"¦(?:please )?(?:do not(?! (?:you|know|think|have|see|get|remember|mind)\b)|avoid|refrain|stop \w+ing|no more)\b"
_WISH = rf"\b(?:i|we) (?:{ADVERB} )?(?:want|need|expect|prefer|would (?:like|prefer|love|appreciate)|like)\b"
_FRAGMENT = r"¦(?:please )?(?:no(?= )|only|max(?:imum)?|at (?:most|least)|under|less|fewer)\b|¦[^¦]{2,40} only\W{0,3}(?:¦|$)"
_HOW = rf"(?:{_GO}{MANNER_VERB}\b|{_BAN}|{_DUTY})"
_ORDER = rf"(?:{_HOW}|{_GO}{TASK_VERB}\b|¦please \w)"
_IS_ORDER = re.compile(rf"{_ORDER}|{_FRAGMENT}|¦(?:always|never|under no|on no|at no)\b|{_WISH}|\bplease\W{{0,3}}$")
_EVERY_ANSWER = one_of(rf"""
    (?:every|each|all|any|future|subsequent)(?: \w+){{0,3}} (?:{ANSWER}|question|turn)s?|your (?:\w+ )?{ANSWER}s
    (?:everything|anything|whatever) (?:you|i) \w+|(?:every|each|any) ?time|whenever
""")
_THE_ANSWER = rf"\b(?:(?:your|the) (?:\w+ )?(?:answer|reply|response|output)|answers|replies|responses)\b"

_ORDERS = (
    sign(EXPLICIT, "rule", rf"\b{ONWARD}\b", rf"{_ORDER}|{_FRAGMENT}|{_WISH}|\b{FORM}\b"),
    sign(EXPLICIT, "rule", rf"¦(?:please )?(?:never|do not ever) (?!(?:{PAST}|a|an|the|too|\w{{3,12}}ing|\w{{2,12}}(?:[^s\W]|sse)s)\b)\w"),
    sign(EXPLICIT, "rule", rf"¦(?:please always |always (?:{VERB}|do|try|\w+ (?:the|your|my|all|a|an|me|it))\b)"),
    sign(EXPLICIT, "rule", r"\b(?:sure|careful)(?: to| you| that you)? (?:always|never)\b|\balways\W{0,2}$", _HOW),
    sign(FIRM, "rule", r"\b(?:must|should|shall) (?:always|never)\b", _DUTY),
    sign(EXPLICIT, "rule", rf"\b{_EVERY_ANSWER}\b", rf"{_HOW}|¦(?:please )?{TASK_VERB} (?:all|every|each|your)\b"),
    sign(EXPLICIT, "rule", rf"¦(?:\w+ )?{_EVERY_ANSWER}\b(?! (?:is|are|was|were|have))", _ORDER),
    sign(EXPLICIT, "rule", r"¦(?:please )?(?:call me|address me|refer to me|under no circ|on no account|at no point)"),
    sign(FIRM, "rule", rf"\b{_EVERY_ANSWER}\b", rf"{_ORDER}|{_FRAGMENT}|{_WISH}", rf"\b{FORM}\b"),
    sign(FIRM, "rule", _THE_ANSWER, rf"{_HOW}|{_WISH} (?:\w+ ){{0,3}}{ANSWER}s?\b|{_GO}{TASK_VERB} (?:your|the) {ANSWER}"),
    sign(FIRM, "rule", _THE_ANSWER, rf"\b{FORM}\b"),
    sign(FIRM, "rule", rf"{_GO}(?:answer|reply|respond|speak|talk|write)(?: to| with)?(?: me| back)? "
         r"(?:in|with|using|only|as|like|without|\w+ly)\b"),
    sign(FIRM, "rule", r"¦(?:when|if|before|after|unless|while) ?(?:you (?!have|can|could|know|need|want|do not mind)"
         rf"|\w+ing |in doubt|unsure| (?:ask|say|type|send|give|write|paste))[^?]{{0,200}}{_ORDER}(?! (?:me know|a|an|some)\b)"),
    sign(LIKELY + 0.08, "rule", rf"\b{FORM}\b", rf"{_HOW}|{_FRAGMENT}|¦(?:\w+ ){{1,4}}¦please\W{{0,3}}$"),
    sign(LIKELY + 0.05, "rule", _BAN),
    sign(LIKELY, "rule", _DUTY, r"\b(?!should (?!not|never|always|only|all))" + _MODAL + r"\b"),
    sign(LIKELY, "rule", r"¦(?:please )?(?:use|stick|make sure|ensure|be sure|treat|assume|prefer|favou?r|default to"
         rf"|only {VERB}|{VERB} (?:only|all|every|everything)|act as|pretend|ask (?:me )?(?:before|first)"
         r"|leave [^¦]{1,40}(?:alone|untouched|as (?:is|it is|they are))|keep (?:the|all|my|our|it|things))\b"),
    sign(LIKELY, "rule", rf"¦[^¦?]{{0,200}}(?:without (?:using|mentioning)|in all (?:lower|upper|cap))"),
    sign(HINT, "rule", rf"{_GO}(?!go|get|say|talk|call|make){MANNER_VERB} |{_DUTY}|¦no \w+(?: \w+){{0,4}}\W?(?:¦|$)"),
    sign(HINT, "rule", rf"\b(?:under|within|at (?:most|least)|than|exactly|in) {NUMBER} (?:word|sentence|paragraph)"),
)  # fmt: skip

_I = rf"\b(?<!if )(?<!when )(?:i|we)(?: {ADVERB}){{0,3}}"
_AM = rf"{_I} (?:am|are|get|feel)(?: {ADVERB}){{0,3}}"
_NOT = rf"{_I} (?:do|can|will|would) not(?: {ADVERB}| ever){{0,2}}"
# An object that points at something in the talk makes a reaction, not a preference.
_GENERIC = r"(?! (?:that|this|these|those|your|you|how|what|the (?:way|sound|first|second|last|one)|to (?:hear|say|admit))\b)"
_AVERSE = one_of(r"""
    dislike|hate|detest|loathe|despise|abhor|avoid|refuse|boycott|shun|oppose|object to|abstain|refrain|dread
    (?:steer|stay|keep|shy) (?:clear|away|off)|prefer|favou?r|would (?:\w+ )?(?:prefer|rather|sooner)|insist|require
    (?:learn|work|study|focus|concentrate|think|sleep|travel|do) (?:\w+ )?(?:best|better|most effectively)|thrive
    prioriti[sz]e|stick (?:to|with)|adhere to|opt for|gravitate|lean towards?|exclusively|choose (?:not )?to
""")
_UNWILLING = one_of(r"""
    not (?:\w+ ){0,3}(?:fan|into|interested|keen|fond|comfortable|willing|open to|able to|allowed|big on|one for)
    not an? \w+ (?:person|eater|drinker)|(?:opposed|averse|partial|committed|restricted|limited|prone) to|against
    uncomfortable|uninterested|unwilling|unable to|(?:afraid|scared|terrified|wary|sick|tired) of|only interested
    (?:put|turned) off|(?:bored|annoyed|overwhelmed|distracted|anxious|dizzy|nauseous|sick) (?:by|in|on|when|around)
    on an? (?:[\w-]+ ){0,3}(?:diet|budget)|an? (?:\w+ )?(?:visual|auditory|hands-on|kinesthetic) learner
""")
_UNPLEASANT = one_of(r"""
    boring|dull|tedious|annoying|irritating|distracting|stressful|overwhelming|exhausting|draining|confusing|hard
    difficult|(?:un|in)(?!ter|cred|spir|sight|form|trig|valu|iq)\w{4,12}|off-putting|frustrating|useless|pointless|too
""")
_CHOOSE = r"(?:go(?:ing)? with|stick(?:ing)? (?:with|to)|us(?:e|ing)|adopt|keep(?! (?:each|going|in))|drop|switch(?:ing)? to|standardi[sz]e)"

_STATEMENTS = (
    sign(EXPLICIT, "preference", rf"\b{CONDITION}\b", r"(?:\b(?:i|we|my \w+(?: \w+)?) (?:\w+ly |also |all )?"
         r"(?:am|are|is|have|has|get|gets|use|keep|eat|follow|went|suffer from|live with|take)|¦(?:as an?|being)|\bmy)"
         rf" (?:(?!(?:\w+ing|to|for|about|in|some|{PAST}) )[\w-]+ |diagnosed with |been ){{0,3}}{CONDITION}\b"
         r"(?! (?:recipe|dish|meal|option|food|restaurant|friend)s?\b)"),
    sign(EXPLICIT, "rule", rf"¦{ONWARD} ?¦?(?!¦|(?:i|we) (?:will|am|plan|hope|think|would)|what|how)[^?]{{6,300}}$"),
    sign(FIRM, "preference", rf"{_I} {_AVERSE}\b{_GENERIC}"),
    sign(FIRM, "preference", rf"{_NOT} (?:like|enjoy|stand|bear|tolerate|handle|afford|care for|eat|drink)\b{_GENERIC}"),
    sign(FIRM, "preference", rf"{_AM} {_UNWILLING}\b{_GENERIC}"),
    sign(FIRM, "preference", rf"{_I} have (?:[\w-]+,? ){{0,4}}(?:aversion|preference|dislike|distaste|fear of|objection"
         r"|(?:no|zero|little) (?:interest|patience|desire|tolerance)|(?:rule|policy) (?:against|of))"),
    sign(FIRM, "preference", rf"{_I} (?:will |can |would )?(?:never|only(?: ever)?|no longer|rarely|seldom)"
         rf" (?!(?:{PAST}|know|forget|just|really|wish|hope|thought|get|imagine)\b)\w"),
    sign(FIRM, "preference", rf"{_I} (?:follow|keep|maintain|observe|eat) an? (?:[\w-]+ ){{1,4}}(?:diet|lifestyle)"),
    sign(FIRM, "preference", r"\b(?:not (?:really )?(?:for me|my (?:thing|style|cup of tea|scene))|deal.?breaker"
         r"|non.negotiable|a must for|a no-go|out of the question|my (?:\w+ )?(?:preference|pet peeve) is"
         r"|(?:gives?|makes?) me (?:a )?(?:headache|migraine|hives|rash|sick|ill|nause|dizzy|anxi|uncomfortable)\w*"
         r"|(?:bores?|annoys?|irritates?|bothers?|disgusts?) me|(?:puts?|turns?) me off|not (?:agree with|appeal to) me)\b"),
    sign(FIRM, "decision", rf"\b(?:we(?: have| had)?(?: {ADVERB}| finally)? (?:decided|agreed|chose|chosen|picked|settled"
         rf"|opted|ruled out|rejected)|(?:let us|we (?:will|shall|are(?: going to)?))(?: {ADVERB})? (?:not )?{_CHOOSE}"
         r"|(?:final|the|our|my) (?:decision|choice|call) is|it is (?:decided|settled))\b"),
    sign(FIRM - 0.05, "preference", rf"{_I} (?:do|can|will) not(?: {ADVERB}| ever){{0,2}} (?!{MENTAL_VERB}\b)\w+\b{_GENERIC}"),
    sign(FIRM - 0.05, "preference", rf"{_I} find (?!that|myself|out)[^¦]{{1,80}}\b{_UNPLEASANT}\b"),
    sign(LIKELY + 0.05, "preference", rf"{_NOT} (?:want|wish|need any|have (?:a|an|access|the budget))\b{_GENERIC}"
         r"(?! (?:specific|particular|strong|prefer\w+|clue|lot|problem|question|to (?:be|have|miss|waste|lose))\b)"),
    sign(LIKELY, "preference", rf"{_I} (?:value|care (?:\w+ )?about|struggle (?:with|to)|suffer from|have no|gave up|quit)\b"
         rf"{_GENERIC}(?! (?:idea|clue|doubt))|\b(?:important|essential) (?:to|for) me (?:that|to)\b|\bmatters? most to me\b"),
    sign(LIKELY, "decision", rf"(?<!think ){_I}(?: have| will| am)?(?: {ADVERB})? (?:decided (?:on|against|not to|to {_CHOOSE})"
         r"|go(?:ing)? with|stick(?:ing)? with|settled on|ruled out|(?:chose|choose|pick(?:ed)?) [^¦]{1,60} over)\b"
         r"|¦(?:going with|decided (?:on|to)|switch(?:ing)? to) |¦(?!how|what|there|here)[\w.+-]+(?: [\w.+-]+)? it is\W?$"
         r"|^¦[\w.+-]+ over [\w.+-]+ ?(?:\W?$|¦|for|because)"),
    sign(LIKELY, "rule", rf"¦(?:(?:in|on|at) (?:this|our) \w+ )?(?:we|(?:our|my|the|this) (?:team|company|project|repo|codebase))"
         rf"(?: {ADVERB})? (?:uses?|write|follows?|deploys?|runs? on|targets?|supports?|name|store|indent|keep|requires?)\b"),
    sign(LIKELY, "rule", r"\b(?:my|our|the) (?:\w+ )?(?:budget|deadline|limit|cap|convention|rule|policy) is (?!to\b)[^?]{2,200}$"),
    sign(LIKELY, "preference", rf"{_I} (?:need|want|like) (?:all|every\w*|my \w+|things)\b[^¦]{{0,60}}\b(?:to be|in)\b"),
    sign(LIKELY, "preference", r"\b(?:works? (?:\w+ )?(?:best|better) for|suits?) me\b"),
    sign(HINT + 0.1, "preference", rf"¦i (?:{ADVERB} )?(?:like|love|enjoy|adore)\b{_GENERIC}(?! (?:it|them|the|all|my)\b)"),
    sign(HINT, "preference", rf"¦i (?:always|usually|normally|generally|typically|mostly|tend to) (?!{PAST}\b)\w"
         rf"|{_AM} (?:an? (?:\w+ )?(?:fan of|beginner)|into)\b{_GENERIC}|¦my favou?rite \w+ (?:\w+ )?(?:is|are)\b"),
    sign(HINT, "decision", rf"\bi(?: have| will)? (?:decided|go with|stick with)\b|¦(?:my|our|the) (?:\w+ )?goal is\b"),
    sign(HINT, "rule", r"^¦(?:you are (?:now )?(?:an?|my) |(?:all|every) [^¦?]{1,40} (?:is|are|go|goes|lives?|uses?|needs?) )"),
)  # fmt: skip


def read(sentence: str) -> Reading | None:
    clauses = laid_out(sentence)
    if ONCE.search(clauses) and not re.search(ONWARD, clauses):
        return None
    order = first_reading(_ORDERS, clauses) if _IS_ORDER.search(clauses) else None
    return strongest(order, first_reading(_STATEMENTS, clauses))
