"""Made-up material for conversations: prose, tables and code, each different for each seed."""

import random

NOUNS = """
harbour ledger granite willow lantern orchard ferry copper meadow archive thistle compass cellar beacon saddle quarry
marble falcon ribbon furnace glacier parcel timber anchor valley kettle mosaic canyon velvet barley chimney pebble"""
VERBS = "carries follows guards mends paints crosses measures gathers shelters borrows outlasts replaces divides"
WORDS = f"{NOUNS} {VERBS}".split()


def prose(seed, sentences=60):
    """About 11 tokens a sentence, in paragraphs of five."""
    choose = random.Random(seed)
    said = [f"{' '.join(choose.sample(WORDS, 8)).capitalize()}." for _ in range(sentences)]
    return "\n\n".join(" ".join(said[at : at + 5]) for at in range(0, sentences, 5))


def revised(text, seed):
    """Returns the text with a new paragraph in place of one."""
    paragraphs = text.split("\n\n")
    paragraphs[1 + seed % (len(paragraphs) - 1)] = prose(f"revision {seed}", 5)
    return "\n\n".join(paragraphs)


def table(rows):
    """About 14 tokens a row."""
    return "order,buyer,amount\n" + "\n".join(f"ORD-{4000 + n},buyer {n % 23},{n * 37 % 800}.50" for n in range(rows))


def program(functions):
    return "".join(
        f"def {WORDS[n % len(WORDS)]}_{n}(items):\n    return sorted(items)[:{n}]\n\n" for n in range(functions)
    )
