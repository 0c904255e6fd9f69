"""Decisions about long-term rules."""

from context_mode.context.text import terms


def same_rule(a: str, b: str) -> bool:
    return terms(a) == terms(b)


def bears_on(rule: str, question: str, similarity: float | None) -> bool:
    return (similarity or 0) > 0.3 or bool(set(terms(rule)) & set(terms(question)))
