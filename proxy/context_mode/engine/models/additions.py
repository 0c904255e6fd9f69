"""Adds the proxy's own fields to a body, and takes out whichever the server refuses."""

from collections.abc import Awaitable, Callable, Collection

from context_mode.engine.turn import Target, Turn
from context_mode.formats.format import Additions
from context_mode.formats.message import Json
from context_mode.upstream.overflow import error_of
from context_mode.upstream.reply import Reply
from context_mode.upstream.traits import dialect_of


def provider_additions(turn: Turn, target: Target, *, rewritten: bool, stable: int) -> Additions:
    """Returns the cache markers and required fields of the target's provider."""
    dialect = dialect_of(target.route, target.traits)._replace(
        marks_cache=turn.policy.cache_markers, keeps_cache_long=target.lifetime.is_long
    )
    return turn.request.format.additions(dialect, rewritten=rewritten, stable=stable)


def with_additions(body: Json, additions: Additions, left_out: Collection[str]) -> tuple[Json, list[str]]:
    """Returns the body, and the names of the additions that changed it."""
    made = []
    for name, add in additions.items():
        if name not in left_out and (changed := add(body)) is not body:
            body = changed
            made.append(name)
    return body, made


async def send_with_additions(
    body: Json, additions: Additions, refused: Collection[str], send: Callable[[Json], Awaitable[Reply]]
) -> tuple[Json, Reply, set[str]]:
    """Returns the body that was sent last, the reply, and the additions that the server was seen to refuse.

    Not every server names the field that it refuses, so additions are taken out one at a time, a named one first.
    Of the unnamed ones only the last is blamed, since the server took the body as soon as that one was gone.
    """
    left_out, blamed, name = set(refused), set[str](), None
    unexplained: Reply | None = None
    while True:
        sent, made = with_additions(body, additions, left_out)
        reply = await send(sent)
        if not reply.refuses_a_field:
            return sent, reply, blamed | {name} if name and reply.status == 200 else set()
        if not made:
            # The fault is the client's own, and the first refusal that was not about an addition says best what it is.
            return sent, unexplained or reply, set()
        error = error_of(reply.body)
        named = [each for each in made if each in f"{error['message'][:2000]} {error.get('param')}"]
        left_out.add(name := (named or made)[-1])
        blamed.update(named[-1:])
        unexplained = unexplained or (None if named else reply)
