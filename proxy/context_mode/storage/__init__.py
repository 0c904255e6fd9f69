"""Where state lives: a `Store` (Redis or SQLite) for records, and `Vectors` (Chroma) for chunks and passages.

`opening.open_store` and `chroma.open_vectors` give one of each, behind a breaker. Neither touches the network until
it is used, neither blocks the event loop, and every failure of either is a `StoreError`.
"""
