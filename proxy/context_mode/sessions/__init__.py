"""Sessions: names for lines of prefixes, and the record of what was done in each, for people to look at.

`finder` gives a request its session, `journal` writes down what happened, and `checkpoints` what can be undone.

All work on a session writes through a `fence`, which enters it in the `register` and heeds `deletions`. `erasure`
removes a session on demand, and `expiry` what is left of one that has run out.
"""
