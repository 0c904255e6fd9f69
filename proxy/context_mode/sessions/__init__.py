"""Stores what is known of each conversation.

`finder` gives a request its session. `texts` records what was sent, `histories` keeps whole histories, and
`checkpoints` what can be undone. `credentials` says who may be given stored text. All work on a session writes through
a `scoped_store`, so that deletion finds it.
"""
