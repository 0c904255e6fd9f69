"""What is stored about each conversation. It imports nothing from `engine`.

`finder` gives a request its session, with `trimming` for clients that drop old messages. `chain` and `texts` record
what was sent, `histories` keeps whole histories, and `checkpoints` what can be undone. `credentials` says who may be
given stored text. All work on a session writes through a `scoped_store`, into the `register` that deletion reads.
"""
