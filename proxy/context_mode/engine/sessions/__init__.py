"""Sessions: names for lines of prefixes, and the record of what was done in each, for people to look at.

`finder` gives a request its session, `journal` writes down what happened, and `checkpoints` what can be undone.
"""
