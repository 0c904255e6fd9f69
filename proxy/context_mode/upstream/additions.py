"""Adds the proxy's own fields to a body, and takes out whichever the server refuses."""

from collections.abc import Awaitable, Callable, Collection

from context_mode.formats.format import Additions
from context_mode.formats.message import Json
from context_mode.upstream.refusals import error_of
from context_mode.upstream.reply import Reply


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
) -> tuple[Json, Reply]:
    """Returns the body that was sent last, and the reply, whose `refused` names what the server would not take.

    Not every server names the field that it refuses, so additions are taken out one at a time, a named one first.
    One is blamed only if the refusal changed when it was taken out, and the request was answered in the end.
    """
    left_out, blamed = set(refused), set[str]()
    name = refusal = ""
    unexplained: Reply | None = None
    while True:
        sent, made = with_additions(body, additions, left_out)
        reply = await send(sent)
        refuses_a_field = reply.status in (400, 422) and not (reply.overflow or reply.stale_reasoning)
        error = error_of(reply.body) if refuses_a_field else None
        earlier, refusal = refusal, f"{error['message'][:2000]} {error.get('param')}" if error else ""
        if name and refusal != earlier and (name in earlier or not error):
            blamed.add(name)
        if not error:
            reply.refused |= blamed if reply.status == 200 else set()
            return sent, reply
        if not made:
            # The fault is the client's own, and the first refusal that was not about an addition says best what it is.
            return sent, unexplained or reply
        named = [each for each in made if each in refusal]
        left_out.add(name := (named or made)[-1])
        unexplained = unexplained or (None if named else reply)
