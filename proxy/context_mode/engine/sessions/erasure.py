"""Erases a session from the store, and keeps work that was under way from bringing it back.

The tip goes first, and late work looks for the tip after it has written. So one of the two always sees the other.
"""

from context_mode.engine.fallbacks import Fallback
from context_mode.engine.sessions.keys import Part, session_key
from context_mode.engine.sessions.session import TIP
from context_mode.engine.turn import Turn
from context_mode.storage.store import Drop, Store


async def erase(store: Store, session: str) -> None:
    await store.apply([Drop(session_key(session, Part.ABOUT))], None)
    owned = await store.fields(session_key(session, Part.OWNED))
    await store.apply([*map(Drop, owned), *(Drop(session_key(session, part)) for part in Part)], None)


async def erase_if_deleted(store: Store, turn: Turn) -> bool:
    """Whether the session has been deleted since this turn began."""
    # A store that failed may never have got the tip.
    if Fallback.STORE_UNAVAILABLE in turn.fallbacks and turn.session.tip is None:
        return False
    if await store.fields(session_key(turn.session.id, Part.ABOUT), [TIP]):
        return False
    await erase(store, turn.session.id)
    return True
