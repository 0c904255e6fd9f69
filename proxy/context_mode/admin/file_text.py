"""The text of a file: all of it, or an error that says why not and what to do."""

import logging
import re
from io import BytesIO

from context_mode.errors import RequestError

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
MOST_BYTES = 100 << 20

_UNSEEN = ("script", "style", "template", "noscript", "svg", "nav")
_PARAGRAPHS = frozenset({"p", "title", "table", "ul", "ol", "dl", "blockquote", "section", "article", "hr"})
_LINES = frozenset({"div", "li", "tr", "dt", "dd", "br", "caption", "figcaption", "header", "footer", "summary"})


def file_text(name: str, content: bytes) -> str:
    """HTML headings become Markdown ones. A file of any other kind than HTML or PDF is read as UTF-8 text."""
    if len(content) > MOST_BYTES:
        raise RequestError(f"{name} is larger than {MOST_BYTES >> 20} MB. Split it.")
    if name.lower().endswith(".pdf") or content.startswith(b"%PDF-"):
        text = _pdf_text(name, content)
    elif name.lower().endswith(HTML_SUFFIXES):
        text = _html_text(_decoded(name, content))
    else:
        text = _decoded(name, content)
    if not text.strip():
        raise RequestError(f"{name} has no text.")
    return text.strip()


def _decoded(name: str, content: bytes) -> str:
    advice = "Save it as UTF-8 text, Markdown or HTML, or export it to PDF."
    if b"\0" in content:
        raise RequestError(f"{name} is binary, or text in UTF-16. {advice}")
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RequestError(f"{name} is not UTF-8 (line {line}). {advice}") from None


def _html_text(markup: str) -> str:
    # Imported late, like pypdf, so that the command starts quickly.
    from bs4 import BeautifulSoup
    from bs4.element import CData, NavigableString, Tag

    parts: list[str] = []
    # A stack, because pages with unclosed tags nest deeper than Python recurses.
    pending: list[object] = [BeautifulSoup(markup, "html.parser")]
    while pending:
        node = pending.pop()
        if type(node) is str:
            parts.append(node)
        elif type(node) in (NavigableString, CData):
            parts.append(re.sub(r"\s+", " ", str(node)))
        elif isinstance(node, Tag) and node.name == "pre":
            parts.append("\n\n```\n" + node.get_text().strip("\n").replace(" ", "\0") + "\n```\n\n")
        elif isinstance(node, Tag) and node.name not in _UNSEEN and not node.has_attr("hidden"):
            before, after = _around(node.name)
            pending += [after, *reversed(node.contents), before]
    lines = (re.sub(" +", " ", line).strip(" ").removeprefix("| ") for line in "".join(parts).split("\n"))
    # NUL stood for the spaces of code, which must not be collapsed. A text file has none of its own.
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).replace("\0", " ")


def _around(tag: str) -> tuple[str, str]:
    if re.fullmatch("h[1-6]", tag):
        return f"\n\n{'#' * int(tag[1])} ", "\n\n"
    if tag in _PARAGRAPHS:
        return "\n\n", "\n\n"
    if tag in _LINES:
        return "\n", "\n" if tag == "div" else ""
    return " | " if tag in ("td", "th") else "", ""


def _pdf_text(name: str, content: bytes) -> str:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    # It warns of every flaw that it repairs.
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = [page.extract_text() for page in PdfReader(BytesIO(content)).pages]
    except FileNotDecryptedError:
        raise RequestError(f"{name} is encrypted. Save a copy without a password, and add that.") from None
    except Exception as error:
        # The boundary: a damaged file can make pypdf raise nearly anything.
        raise RequestError(f"{name} is not a readable PDF ({error}). Export it again.") from error
    if not any(page.strip() for page in pages):
        raise RequestError(f"{name} has no text layer, so it is probably a scan. Run OCR on it first.")
    return "\n\n".join(pages)
