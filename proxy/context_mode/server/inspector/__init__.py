"""Serves the inspector at `/ui`. Its files hold no data, so they need no key, and they load nothing from elsewhere.

In `static/`, `frame/` signs in, routes and fetches, `pages/` has a module for each address, and `parts/` holds what
pages are made of. Every element is built by `frame/dom.js`, so conversation text is only ever text.
"""

from functools import cache, partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

STATIC = Path(__file__).with_name("static")
# Named here because some systems register `.js` as plain text, which a browser will not run as a module.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # Together these make the browser refuse to parse any string as markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_content = cache(Path.read_bytes)


def inspector_routes() -> list[Route]:
    async def serve(file: Path, _: Request) -> Response:
        return Response(_content(file), media_type=MEDIA_TYPES[file.suffix], headers=HEADERS)

    served = (file for file in STATIC.rglob("*") if file.suffix in MEDIA_TYPES)
    files = {f"/ui/{file.relative_to(STATIC).as_posix()}": file for file in served}
    files["/ui"] = files.pop("/ui/index.html")
    # The redirect is relative, so that it also works under a gateway's path prefix.
    root = Route("/", lambda _: RedirectResponse("ui"))
    return [root, *(Route(address, partial(serve, file)) for address, file in files.items())]
