"""Each provider's rules for an outgoing body. Pure: a body is never changed in place, nor copied without need."""

from context_mode.context.message import Json
from context_mode.upstream.route import Route


def conform(route: Route, body: Json, *, rewritten: bool, stable: int, mark_cache: bool) -> Json:
    return body
