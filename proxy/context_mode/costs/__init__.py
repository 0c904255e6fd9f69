"""Works out what requests cost with the proxy, and what they would have cost without it. Nothing here does I/O.

`prices` reads price lists, and chooses the cache's lifetime. `cache_model` and `client_compaction` estimate the prompt
that was not sent. `totals` adds counters up, and `verdict` says what they mean.
"""
