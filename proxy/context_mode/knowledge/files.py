"""Turns a file into text or Markdown: all of it, or an error that says why not and what to do."""

import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import PurePosixPath

from context_mode.errors import RequestError
from context_mode.knowledge.records import MOST_CHARACTERS

TEXT = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
HTML = (".html", ".htm", ".xhtml")
CSV = (".csv", ".tsv")
OFFICE = (".doc", ".docx", ".odt", ".rtf", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".ppt", ".pptx", ".odp", ".epub")
SUFFIXES = (*TEXT, *HTML, *CSV, *OFFICE, ".pdf")
# What editors and spreadsheets save: Unicode, or the code page of a Windows machine.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "gb18030", "big5hkscs", "cp932", "cp949", "cp874")
ENCODINGS_OF_WINDOWS = [f"cp{page}" for page in range(1250, 1257)]
MOST_BYTES = 100 << 20
MOST_MEMORY = 1 << 30
MOST_SECONDS = 60
REFUSED = 3
LOCKED = "is encrypted. Save a copy without a password, and add that."

_converting = threading.Semaphore(2)


def file_text(name: str, content: bytes) -> str:
    """Reads a file of the kind that its name says. One of an unknown kind is read as text."""
    if len(content) > MOST_BYTES:
        raise RequestError(f"{name} is larger than {MOST_BYTES >> 20} MB. Split it.", status=413)
    suffix = ".pdf" if content.startswith(b"%PDF-") else PurePosixPath(name).suffix.lower()
    text = _converted(name, suffix, content) if suffix in (*OFFICE, ".pdf") else _decoded(name, content)
    if suffix in (*HTML, *CSV) and text.strip():
        text = _converted(name, suffix, text.encode())
    if len(text) > MOST_CHARACTERS:
        raise RequestError(f"{name} has over {MOST_CHARACTERS:,} characters. Split it.", status=413)
    if not text.strip():
        raise RequestError(f"{name} has no text.")
    return text.strip()


def _decoded(name: str, content: bytes) -> str:
    import chardet

    found = chardet.detect(content, max_bytes=MOST_BYTES, include_encodings=[*ENCODINGS, *ENCODINGS_OF_WINDOWS])
    if not found["encoding"]:
        raise RequestError(f"{name} is not text. These kinds of file are read: {' '.join(SUFFIXES)}.")
    return content.decode(found["encoding"], errors="replace")


def _converted(name: str, suffix: str, content: bytes) -> str:
    """Runs this module in a process of its own, which can be held to a time and to an amount of memory."""
    command = [sys.executable, "-P", "-m", "context_mode.knowledge.files", suffix, str(MOST_MEMORY)]
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        with _converting:
            done = subprocess.run(command, input=content, capture_output=True, timeout=MOST_SECONDS, env=environ)
    except subprocess.TimeoutExpired:
        raise RequestError(f"{name} takes more than {MOST_SECONDS} s to read. Split it.", status=413) from None
    if done.returncode == REFUSED:
        problem = f"{name} {done.stdout.decode(errors='replace')}"
        raise RequestError(problem, status=413 if problem.endswith("Split it.") else 400)
    if done.returncode:
        problem = f"{name} could not be read within {MOST_MEMORY >> 20:,} MB of memory. Split it, or save it again."
        raise RequestError(problem, status=413)
    return done.stdout.decode(errors="replace")


def _markdown(suffix: str, content: bytes) -> str:
    """Returns Markdown, or raises a `RequestError` whose message is to follow the file's name."""
    if suffix == ".pdf":
        return _pdf(content)
    if suffix in HTML:
        return _html(content.decode())
    import anydoc

    try:
        # Excel may name the separator in a first line, which is not a row.
        return anydoc.to_markdown_bytes(re.sub(rb'\A"?sep=."?\s*\n', b"", content), "csv" if suffix in CSV else None)
    except anydoc.EncryptedError:
        raise RequestError(LOCKED) from None
    except anydoc.ResourceLimitError as error:
        raise RequestError(f"is too large to read ({error.limit}). Split it.") from None
    except anydoc.ConvertError:
        raise RequestError(f"is damaged, or is not a {suffix} file. Open it, and save it again.") from None


def _html(markup: str) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, WarningKind, convert

    options = ConversionOptions(
        compact_tables=True,
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        extract_metadata=False,
        exclude_selectors=["nav", "svg", "[hidden]"],
        # Its own tidying takes a page's header for a menu, and drops a page that stands inside a form.
        preprocessing=PreprocessingOptions(enabled=False),
    )
    title = re.search(r"(?i)<title>([^<]*)", markup.partition("<svg")[0])
    results = [convert(part, options) for part in (title[1] if title else "", markup)]
    if any(warning.kind == WarningKind.DEPTH_LIMIT_EXCEEDED for warning in results[1].warnings):
        raise RequestError("has over a thousand tags inside each other. Print it to PDF, and add that.")
    return "\n\n".join(result.content or "" for result in results)


def _pdf(content: bytes) -> str:
    import pypdfium2

    from context_mode.knowledge.pdf import pdf_text

    try:
        text = pdf_text(pypdfium2.PdfDocument(content))
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        raise RequestError(LOCKED if is_locked else "is not a readable PDF. Export it again.") from None
    if not text.strip():
        raise RequestError("has no text layer, so it is probably a scan. Run OCR on it first.")
    return text


if __name__ == "__main__":
    # Windows has no such limits, and macOS refuses the one on memory. The time-out holds everywhere.
    with suppress(ImportError, ValueError, OSError):
        import resource

        for limit, most in {"CORE": 0, "CPU": 2 * MOST_SECONDS, "AS": int(sys.argv[2])}.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (most, most))
    try:
        output, status = _markdown(sys.argv[1], sys.stdin.buffer.read())[: MOST_CHARACTERS + 1], 0
    except RequestError as refusal:
        output, status = str(refusal), REFUSED
    sys.stdout.buffer.write(output.encode(errors="replace"))
    sys.exit(status)
