"""Turns a file into text or Markdown: all of it, or an error that says why not and what to do."""

import os
import subprocess
import sys
import threading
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

_converting = threading.Semaphore(2)


def file_text(name: str, content: bytes) -> str:
    """Reads a file of the kind that its name says. One of an unknown kind is read as text."""
    if len(content) > MOST_BYTES:
        raise RequestError(f"{name} is larger than {MOST_BYTES >> 20} MB. Split it.", status=413)
    suffix = ".pdf" if content.startswith(b"%PDF-") else PurePosixPath(name).suffix.lower()
    if suffix in (*OFFICE, ".pdf"):
        text = _converted(name, suffix, content)
    else:
        text = _decoded(name, content)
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
    """Runs the converter in a process of its own, which can be held to a time and to an amount of memory."""
    command = [sys.executable, "-P", "-m", "context_mode.knowledge.converter", suffix, str(MOST_MEMORY)]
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
