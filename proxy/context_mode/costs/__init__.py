"""Works out what requests cost with the proxy, and what they would have cost without it. Nothing here does I/O.

`prices` reads price lists. `cache_model` and `client_compaction` estimate the prompt that was not sent, and `lifetime`
chooses how long the cache lasts. `totals` adds counters up, and `verdict` says what they mean.
"""
