"""How documents are kept and found. A shelf is one tenant's collection.

`splitting` makes passages. Their text and vectors go to Chroma, and their `words` to the store, where the `catalogue`
says which edition of each document stands. A `search` finds candidates both ways, and `relevance` keeps the few that
bear on the `question`.
"""
