"""What the proxy knows of human language. The same machinery serves every language.

    sentences   where a sentence ends, by Unicode's rules
    words       words and their stems, by Unicode's rules, ICU's dictionaries and Snowball
    languages   which language a text is in, and which cues it holds
    numerals    the values that a text states, in digits or in words
    tables/     one small table for each language. No other file holds a language's words.

A language with no table is still split, stemmed and searched. It only lacks cues, which rank and never decide.
"""
