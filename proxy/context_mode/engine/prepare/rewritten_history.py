"""Notices a client that trims or rewrites its own history on each turn.

Each of its requests has new prefix hashes, so no summary is ever reused and every one would be paid for.
It shows itself by bringing the same recent exchanges under a different prefix.
"""

from itertools import pairwise

from context_mode.engine.turn import Turn
from context_mode.formats.message import digest_of
from context_mode.storage.store import Put, Store

RECENT_MESSAGES = 24
# A person may well edit an old message once.
REWRITES_ALLOWED = 1
REMEMBERED_SECONDS = 3600


async def keeps_rewriting(store: Store, turn: Turn) -> bool:
    """Asked just before a summary is paid for, and remembers that it was."""
    transcript, owner = turn.transcript, digest_of(turn.options.tenant, turn.options.person)[:16]
    recent = range(max(0, len(transcript) - RECENT_MESSAGES), len(transcript))
    marks = {
        f"churn:{{{owner}}}:{digest_of(transcript.messages[first].digest, transcript.messages[second].digest)}": second
        for first, second in pairwise(recent)
    }
    # An agent may repeat itself, but then the earlier place is still in its history.
    counts, own = [], set(transcript.prefixes)
    for data in await store.get(list(marks)):
        prefix, _, count = (data or b"").decode(errors="replace").partition(" ")
        if count.isdecimal() and prefix not in own:
            counts.append(int(count) + 1)
    # Stock phrases are shared by many conversations, so it takes a run of exchanges to be the same one.
    rewrites = max(counts) if len(counts) >= min(3, max(1, len(marks) // 2)) else 0
    changes = [Put(key, f"{transcript.prefixes[at + 1]} {rewrites}".encode()) for key, at in marks.items()]
    ttl = min(REMEMBERED_SECONDS, turn.policy.retention)
    await turn.store.apply(changes, ttl)
    return rewrites > REWRITES_ALLOWED
