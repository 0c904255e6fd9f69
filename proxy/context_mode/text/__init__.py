"""Reads human language: sentences, words, cues and values. The same code serves every language.

`tables/` has one small table for each language. One with no table is still split, stemmed and searched. It only lacks
cues, which rank and never decide.
"""
