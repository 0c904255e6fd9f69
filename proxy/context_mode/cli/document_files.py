"""Reads files as documents. A file gives all of its text, or an error that says why not and what to do."""

import logging
import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path

from context_mode.context.errors import RequestError

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst", *HTML_SUFFIXES, ".pdf")
MOST_BYTES = 100 << 20

_UNSEEN = ("script", "style", "template", "noscript", "svg", "nav")
_PARAGRAPHS = frozenset({"p", "title", "table", "ul", "ol", "dl", "blockquote", "section", "article", "hr"})
_LINES = frozenset({"div", "li", "tr", "dt", "dd", "br", "caption", "figcaption", "header", "footer", "summary"})


def text_of_file(path: Path) -> str:
    """HTML headings become Markdown ones. A file of any other kind than HTML or PDF is read as UTF-8 text."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MOST_BYTES:
        raise RequestError(f"{path} is larger than {MOST_BYTES >> 20} MB. Split it.")
    if path.suffix.lower() == ".pdf" or content.startswith(b"%PDF-"):
        text = _pdf_text(path, content)
    elif path.suffix.lower() in HTML_SUFFIXES:
        text = _html_text(_decoded(path, content))
    else:
        text = _decoded(path, content)
    if not text.strip():
        raise RequestError(f"{path} has no text.")
    return text.strip()


def files_under(paths: Iterable[Path]) -> list[tuple[str, Path]]:
    """Each file with its document's name: its own name, or its path within the folder that was given."""
    found: dict[str, Path] = {}
    for given in paths:
        if not given.exists():
            raise RequestError(f"There is no file or folder {given}.")
        files = list(_walk(given)) if given.is_dir() else [given]
        if not files:
            raise RequestError(f"{given} holds no documents. These are read: {' '.join(SUFFIXES)}.")
        for file in files:
            name = file.relative_to(given).as_posix() if given.is_dir() else file.name
            if not found.setdefault(name, file).samefile(file):
                raise RequestError(f"{found[name]} and {file} would both be {name!r}. Give a folder that holds both.")
    return sorted(found.items())


def _walk(folder: Path) -> Iterator[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise RequestError(f"Cannot read {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink() and entry.name != "node_modules":
            yield from _walk(entry)
        elif entry.is_file() and entry.suffix.lower() in SUFFIXES:
            yield entry


def _decoded(path: Path, content: bytes) -> str:
    advice = "Save it as UTF-8 text, Markdown or HTML, or export it to PDF."
    if b"\0" in content:
        raise RequestError(f"{path} is binary, or text in UTF-16. {advice}")
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RequestError(f"{path} is not UTF-8 (line {line}). {advice}") from None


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


def _pdf_text(path: Path, content: bytes) -> str:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    # It warns of every flaw that it repairs.
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = [page.extract_text() for page in PdfReader(BytesIO(content)).pages]
    except FileNotDecryptedError:
        raise RequestError(f"{path} is encrypted. Save a copy without a password, and add that.") from None
    except Exception as error:
        # The boundary: a damaged file can make pypdf raise nearly anything.
        raise RequestError(f"{path} is not a readable PDF ({error}). Export it again.") from error
    if not any(page.strip() for page in pages):
        raise RequestError(f"{path} has no text layer, so it is probably a scan. Run OCR on it first.")
    return "\n\n".join(pages)
