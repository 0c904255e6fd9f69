"""The classes of English words that the grammar of rules is written in, and the spelling that it expects."""

import re

from context_mode.context.pins.reading import one_of

_CONTRACTION = re.compile(
    r"\b(?:can'?t|cannot|won'?t|let'?s|im|pls|plz|ur|u(?= )|(?:do|does|did|is|are|should)nt)\b"
    r"|n't\b|'(?:m|re|ve|ll|d)\b"
    r"|(?:(?<=\bit)|(?<=\bthat)|(?<=\bthere)|(?<=\bhere)|(?<=\bwhat)|(?<=\bshe)|(?<=\bhe))'s\b"
)
_SPELT_OUT = {
    **dict.fromkeys(("can't", "cant", "cannot"), "can not"),
    **dict.fromkeys(("won't", "wont"), "will not"),
    **dict.fromkeys(("let's", "lets"), "let us"),
    **dict.fromkeys(("pls", "plz"), "please"),
    **{f"{verb}nt": f"{verb} not" for verb in ("do", "does", "did", "is", "are", "should")},
    "im": "i am",
    "u": "you",
    "ur": "your",
    "n't": " not",
    "'m": " am",
    "'re": " are",
    "'ve": " have",
    "'ll": " will",
    "'d": " would",
    "'s": " is",
}


def spelt_out(text: str) -> str:
    """In lower case, with single spaces, and without contractions or emphasis."""
    plain = " ".join(text.lower().replace("’", "'").replace("**", "").split())
    return _CONTRACTION.sub(lambda match: _SPELT_OUT[match[0]], plain)


# Verbs that ask for a piece of work, which is over once it is done.
TASK_VERB = one_of(r"""
    write|rewrite|create|generate|draft|compose|make(?= (?:a|an|me|\d+)\b)|give|tell|show|list|explain|describe
    summari[sz]e|translate|provide|suggest|recommend|find|help|build|design|develop|produce|prepare|plan|compare
    expand|rephrase|continue|fix|check|review|implement|analy[sz]e|come up|share|send|outline|elaborate|edit
""")
# Verbs that say how work is to be done.
MANNER_VERB = one_of(r"""
    use|keep|stick|follow|be|stay|remain|answer|reply|respond|speak|talk|say|call|address|refer|treat|assume|prefer
    start|begin|open|end|finish|close|conclude|sign|prefix|append|add|include|exclude|omit|skip|leave|drop|mention
    put|place|wrap|enclose|surround|format|structure|organi[sz]e|present|separate|split|divide|break|number|label
    mark|highlight|bold|italici[sz]e|capitali[sz]e|spell|indent|name|limit|restrict|cap|cite|quote|link|round|sort
    convert|express|state|output|return|print|repeat|ask|confirm|warn|remind|correct|wait|run|test|commit|push
    deploy|store|save|log|document|comment|target|default|favou?r|maintain|preserve|adopt|apply|focus|aim|make|go
    ensure|avoid|refrain|stop|act|cut|lead|flag|verify|double-check|prioriti[sz]e|incorporate|insert|offer|get
""")
VERB = f"(?:{TASK_VERB}|{MANNER_VERB})"
# Any other verb shows itself by standing first, uninflected, before an object or a particle.
OTHER_VERB = (
    r"(?!(?:\w{1,14}(?:ing|ed|ly|[^s\W]s)|i|we|you|he|she|it|they|that|what|how|why|who|all|both|for|in|on|at|to|of"
    r"|with"
    r"|by|from|about|if|when|while|after|before|like|not|or|even|maybe|are|were|had|have|did|got|love|hope|thank"
    r"|glad)\b)"
    r"[a-z-]{2,14}(?= (?:the|an?|my|your|me|it|them|all|any|every\w{0,5}|each|out|up|on|off|down|back)\b)"
)
ADVERB = one_of(r"""
    (?!only\b|rarely\b|hardly\b|finally\b|recently\b)\w{2,14}ly|just|also|still|much|very|quite|so|too|both|all
    do(?! not)|rather|kind of|sort of|a bit|pretty|now|tend to|try to|have to|need to|must|always|often|somewhat
""")
PAST = one_of(r"""
    \w{1,14}[^e\W]ed|been|was|were|had|did|done|got|made|said|saw|seen|thought|knew|known|felt|heard|went|gone|took
    found|gave|came|told|met|meant|left|lost|bought|taken|given|eaten|ran|won|kept|began|spent|understood|forgot|ate
    wrote|agreed
""")
# Verbs of knowing and noticing. Denying one reports a state of mind; it sets no limit.
MENTAL_VERB = one_of(r"""
    know|think|remember|recall|see|understand|mean|mind|believe(?! in)|feel(?! comfortable| safe)|get|seem|suppose
    wait|imagine|decide|figure|find|help|thank|agree|say|tell|guess|expect|forget|realize|recognize|blame|doubt
    even|quite|really|be|have|let|give up|quit|stop|hesitate|worry|miss|lie|wanna|need|want|express|resist|deny
    regret|care(?! for| about)|look|hear|notice|make it|come|always|usually|just|actually|wish|picture|argue
""")
# Scopes that outlast the turn.
ONWARD = one_of(r"""
    from (?:now|here|this point|this moment|today) on(?:wards?| out)?|from (?:now|this point forward)|hence ?forth
    (?:going|moving) forward|hereafter|in future|starting (?:now|today)|until (?:i say|i tell|further notice|told)
    (?:for|in|during) the (?:rest|remainder|duration) of (?:this|the|our)|at all times|by default|as a rule
    (?:throughout|for|in|during) (?:this|our|the (?:whole|entire)) (?:\w+ )?(?:conversation|chat|session|thread)
    under (?:no|any) circumstances?|no matter what|without exception|no exceptions|whatever (?:happens|you do)
""")
LANGUAGE = one_of("""
    english|chinese|mandarin|cantonese|french|german|spanish|italian|portuguese|dutch|russian|polish|ukrainian
    japanese|korean|arabic|hebrew|hindi|bengali|tamil|urdu|turkish|swedish|danish|norwegian|finnish|greek|czech
    vietnamese|thai|indonesian|persian|swahili
""")
NUMBER = r"(?:\d[\d,.]{0,8}\+?|a single|one|two|three|four|five|six|seven|eight|nine|ten|twenty|fifty|a hundred)"
MEASURE = (
    rf"\b(?:under|within|at (?:most|least)|than|exactly|up to|max(?:imum)?(?: of)?|in) {NUMBER} (?:\w+ )?"
    r"(?:word|sentence|paragraph|bullet|line|character|section)s?\b"
)
ANSWER = r"(?:answer|repl(?:y|ie)|response|output|explanation|message|suggestion|recommendation)"
# How a text looks or sounds, whatever it is about.
FORM = one_of(rf"""
    {NUMBER}[ -](?:\w+ )?(?:word|sentence|paragraph|line|character|section|bullet|point|part|token|decimal|time)s?
    bullet(?:s|ed| ?points?| lists?)?|numbered|markdown|json|yaml|xml|html|latex|csv|plain (?:text|language|prose)
    (?:as|in|into) (?:an? )?(?:\w+ )?(?:table|list|prose|verse|rhyme|poem|haiku|steps)s?|tables|code blocks?
    headings?|headers?|(?:sub)?titles?|paragraphs?|sentences?|sections?|postscript|p\.(?:p\.)?s|placeholders?
    (?:lower|upper)[ -]?case[d]?|capitali[sz]\w+|capital (?:letters?|words?)|caps|bold|italics?|brackets?
    commas?|semicolons?|(?:em[ -]?)?dash(?:es)?|punctuation|(?:exclamation|question|quotation) (?:marks?|points?)
    quotes|asterisks?|emojis?|emoticons?|hashtags?|contractions|abbreviations|acronyms|jargon|slang|keywords?
    the (?:exact )?(?:words?|phrases?|letters?|terms?)|word (?:count|limit)|(?:first|second|third)[ -]person
    (?:active|passive) voice|(?:past|present|future) tense|tone|style|format(?:ting|ted)?|spelling|step[ -]by[ -]step
    brief(?:ly)?|concise(?:ly)?|succinct|terse|verbose|short(?:er)?|simple|(?:in)?formal(?:ly)?|casual|polite|blunt
    explanations|commentary|preambles?|disclaimers?|apolog\w+|pleasantries|filler|fluff|caveats?|citations?|sources
    tl;?dr|metric|imperial|celsius
    fahrenheit|units|(?:in|use|speak|only) (?:\w+ )?{LANGUAGE}|{LANGUAGE} only|like (?:i am|a pirate)|to the point
""")
# States of body or belief that limit what a person can be offered.
CONDITION = one_of(r"""
    allerg(?:ic|y|ies)|intoleran(?:t|ces?)|co?eliac|diabet(?:ic|es)|asthma(?:tic)?|epilep(?:tic|sy)|pregnant
    breastfeeding|vegan|vegetarian|pesc[ae]tarian|teetotal(?:l?er)?|sober|halal|kosher|(?:gluten|dairy|nut)[ -]free
    colou?r[ -]?blind(?:ness)?|blind|deaf|hard of hearing|dyslexi[ac]|autis(?:tic|m)|adhd|disab(?:led|ility)
    wheelchair|screen reader|arthritis|migraines?|vertigo|hypertension|high (?:blood pressure|cholesterol)|eczema
    \w{0,12}phobi[ac]|(?:motion |sea ?|car ?)sick(?:ness)?|sensitivit(?:y|ies)|sensitive (?:to|skin|stomach)
    impair(?:ed|ment)|chronic|(?:limited|reduced) mobility|(?:heart|medical|health|skin) condition|disorder
    bad (?:back|knees?|hip)|dietary restrictions?|blood thinners?|pacemaker|muslim|left-handed
""")
