"""Reads an English sentence for what binds later turns, by its mood, person, scope and habit, never by its topic.

It can bind as an order (`english_orders`), as a statement of where the speaker stands (`english_stances`), or as a
remark about the answers (`english_remarks`).
"""

import re

from context_mode.context.pins.english_clauses import laid_out
from context_mode.context.pins.english_orders import ORDERS
from context_mode.context.pins.english_remarks import REMARKS
from context_mode.context.pins.english_stances import STANCES, with_speaker
from context_mode.context.pins.english_words import ONWARD
from context_mode.context.pins.reading import LIKELY, Reading, first_reading, strongest

ONCE = re.compile(r"\b(?:this (?:time|once)|(?:just|only) (?:for )?(?:this|today)\b|for this (?:one|question|answer))")


def read(sentence: str) -> Reading | None:
    clauses = laid_out(sentence)
    if not clauses or (ONCE.search(clauses) and not re.search(ONWARD, clauses)):
        return None
    reading = strongest(first_reading(ORDERS, clauses), first_reading(STANCES, with_speaker(clauses)))
    return reading if reading and reading.weight >= LIKELY else strongest(reading, first_reading(REMARKS, clauses))
