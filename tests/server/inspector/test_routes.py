"""The inspector's files are served without a key, and tell the browser to load nothing else."""

import re

from context_mode.fallbacks import Fallback
from context_mode.server.inspector import STATIC
from tests.support.conversations import user


def test_the_shell_needs_no_key_and_holds_no_data(app):
    app.send([user("A secret plan")])
    shell = app.proxy.http.get("/ui")
    assert shell.headers["content-type"] == "text/html; charset=utf-8"
    assert shell.content == (STATIC / "index.html").read_bytes()


def test_the_browser_is_told_to_load_nothing_foreign_and_run_nothing_inline(app):
    policy = app.proxy.http.get("/ui").headers["content-security-policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} <= {
        *policy.split("; ")
    }
    assert not re.search(r"unsafe|\*|https?:|data:", policy)


def test_only_the_static_files_are_served(app):
    assert app.proxy.http.get("/ui/frame/dom.js").headers["content-type"] == "text/javascript; charset=utf-8"
    for address in ("/ui/routes.py", "/ui/%2e%2e/routes.py", "/ui/frame"):
        assert app.proxy.http.get(address).status_code == 404


def test_the_root_and_a_trailing_slash_lead_to_the_shell(app):
    for address in ("/", "/ui/"):
        assert app.proxy.http.get(address, follow_redirects=True).url.path == "/ui"


def test_every_fallback_has_its_words(app):
    assert set(app.ask("GET", "/fallbacks")["fallbacks"]) == set(Fallback)
