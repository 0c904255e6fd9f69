"""Brings folded text back for one question."""
