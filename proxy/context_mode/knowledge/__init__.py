"""Keeps an operator's documents as passages, with text in the store and vectors in Chroma, and searches them."""
