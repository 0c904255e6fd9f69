"""Which routes speak Messages or Responses themselves. Hosted providers are known; any other server is tried."""

import re
from dataclasses import replace

from cachetools import TTLCache

from context_mode.formats.format import Format
from context_mode.upstream import providers
from context_mode.upstream.reply import Reply, error_of
from context_mode.upstream.routes import Route

REMEMBER_SECONDS = 600
_NO_SUCH_PATH = frozenset({404, 405, 501})
# A server that has the path answers 404 too, for something that the body names.
_SOMETHING_NAMED = re.compile(r"model(?!s)|deployment|\bitem\b|with id|previous.response|conversation", re.IGNORECASE)


class NativeFormats:
    def __init__(self) -> None:
        self._answered: TTLCache[tuple[str, str], bool] = TTLCache(4096, REMEMBER_SECONDS)

    def relayed(self, route: Route, format: Format) -> Route | None:
        """Returns the route as the relay takes it, unless it is known to lack the format."""
        if self._answered.get((route.identity, format.name)) is False:
            return None
        return as_relay(route, format)

    def may_lack(self, route: Route, format: Format, reply: Reply) -> bool:
        """Tells whether `reply` may say that the server has no such path. An answer settles that it has."""
        if reply.status == 200:
            self._answered[route.identity, format.name] = True
        return lacks_path(reply) and not self._answered.get((route.identity, format.name))

    def note_lacking(self, route: Route, format: Format) -> None:
        self._answered[route.identity, format.name] = False


def as_relay(route: Route, format: Format) -> Route | None:
    """Returns the route as the relay takes it, if its provider may speak the format."""
    if not route.relay:
        url = route.native_urls.get(format.name)
        return replace(route, relay=True, base_url=url) if url else None
    is_hosted = route.base_url == providers.HOSTED_RELAYS.get(route.provider)
    return None if is_hosted and format.name not in providers.formats_of(route.provider) else route


def lacks_path(reply: Reply) -> bool:
    if reply.status != 404:
        return reply.status in _NO_SUCH_PATH
    error = error_of(reply.body)
    return not _SOMETHING_NAMED.search(f"{error['message'][:2000]} {error.get('code')}")
