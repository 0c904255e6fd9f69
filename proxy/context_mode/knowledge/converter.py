"""Converts the file on standard input to Markdown. `files` runs it, given a suffix and a memory limit."""

import re
import sys
from contextlib import suppress

from context_mode.errors import RequestError
from context_mode.knowledge.files import CSV, HTML, MOST_SECONDS, REFUSED
from context_mode.knowledge.records import MOST_CHARACTERS

LOCKED = "is encrypted. Save a copy without a password, and add that."


def convert(suffix: str, content: bytes) -> str:
    """Returns Markdown, or raises a `RequestError` whose message is to follow the file's name."""
    if suffix == ".pdf":
        return _pdf(content)
    if suffix in HTML:
        return _html(content.decode())
    import anydoc

    try:
        if suffix in CSV:
            # Excel may name the separator in a first line, which is not a row.
            return anydoc.to_markdown_bytes(re.sub(rb'\A"?sep=."?\s*\n', b"", content), "csv")
        return anydoc.to_markdown_bytes(content)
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
    # Windows has no such limits, and macOS refuses the one on memory. The time-out of `files` holds everywhere.
    with suppress(ImportError, ValueError, OSError):
        import resource

        for limit, most in {"CORE": 0, "CPU": 2 * MOST_SECONDS, "AS": int(sys.argv[2])}.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (most, most))
    try:
        output, status = convert(sys.argv[1], sys.stdin.buffer.read())[: MOST_CHARACTERS + 1], 0
    except RequestError as refusal:
        output, status = str(refusal), REFUSED
    sys.stdout.buffer.write(output.encode(errors="replace"))
    sys.exit(status)
