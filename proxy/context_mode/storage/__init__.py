"""Where state lives: a `Store` (Redis or SQLite) for records, and `VectorStore` (Chroma) for vectors.

Each is behind a breaker. Neither touches the network until
it is used, neither blocks the event loop, and every failure of either is a `StoreError`.
"""
