"""Keeps an operator's documents, and finds the passages that bear on a question.

A document is split into passages. Their text and word index are in the store (`catalogue`), and their vectors are in
Chroma. An edition is one text of a document, so a replacement never mixes with what it replaces.
"""
