"""Finds the material in a conversation: what the person pasted or attached, and what the assistant wrote at length."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from zlib import crc32

import regex
from propcache.api import cached_property
from rapidfuzz.distance import Indel

from context_mode.context.speakers import spoken, stamp_of
from context_mode.context.speakers.kinds import Kind, is_typed, kind_at
from context_mode.context.speakers.markup import request_text
from context_mode.context.transcript import Transcript
from context_mode.formats.message import Message
from context_mode.text.languages import topic_terms
from context_mode.text.lines import one_line
from context_mode.text.literals import is_path
from context_mode.text.numerals import values
from context_mode.text.words import UNSPACED, normalised, width

SMALLEST_TOKENS = 250
# A longer message is mostly a paste, so the head never quotes it as a turn of the dialogue.
LONGEST_TURN_TOKENS = 2500
# A longer reply is a piece of work, whatever its form.
LONGEST_ANSWER_TOKENS = 1500
LEAD_LENGTH, NAME_LENGTH = 200, 70
# A version is compared with this many of the latest pieces, by this many of its first words.
COMPARED_PIECES, COMPARED_WORDS = 6, 800
# The share of their words, in order, that two versions have in common. Unrelated prose has about a fifth.
SAME_WORK_IF_EXPECTED, SAME_WORK, SAME_PASTE = 0.38, 0.6, 0.9

_WORD = regex.compile(rf"[{UNSPACED}]|\w+")
_FILE = re.compile(r"""(?<![^\s`'"*(:：])(?!\w+://)[^\s`'"*():：]+\.([A-Za-z]\w{0,6})(?![a-z])""")
_ASCII_WORD = re.compile(r"\w+")
_TITLE = re.compile(r"^(?:#{1,3} +(.{1,100})|\*\*([^*\n]{1,100}[^*:\n])\*\*)[ \t\r]*$", re.MULTILINE)


class Version(NamedTuple):
    position: int
    tokens: int
    pasted: bool
    """The person sent it. Otherwise the assistant wrote it."""


@dataclass(frozen=True, eq=False)
class Material:
    versions: tuple[Version, ...]
    file: str
    title: str
    lead: str
    """The person's words that brought it in, or that asked for it."""
    is_code: bool

    @property
    def name(self) -> str:
        quoted = f'"{one_line(self.title or self.lead, NAME_LENGTH)}"'
        return self.file or (quoted if self.title or self.versions[0].pasted else f"the reply to {quoted}")

    @property
    def newest(self) -> Version:
        return self.versions[-1]

    @property
    def is_worked_on(self) -> bool:
        """Says whether the person supplied it, or had it revised."""
        return self.versions[0].pasted or len(self.versions) > 1

    @property
    def is_work(self) -> bool:
        """Says whether it is more than a long answer to a question."""
        return self.is_worked_on or self.is_code or bool(self.title) or self.newest.tokens > LONGEST_ANSWER_TOKENS

    def shares_name(self, other: "Material") -> bool:
        return self.file == other.file if self.file and other.file else bool(self.title) and self.title == other.title

    @cached_property
    def main_title(self) -> str:
        """Returns its title as far as a subtitle, normalised."""
        return normalised(re.split(r"[:：(（–—]| - ", self.title)[0]).strip()

    @cached_property
    def names(self) -> str:
        """Returns all that it was called, normalised."""
        return normalised(f"{self.file}\n{self.title}\n{self.lead}")

    @cached_property
    def terms(self) -> frozenset[str]:
        """Returns the stems and numbers by which a request may call it."""
        return frozenset(topic_terms(self.names)) | values(self.title)


def materials(transcript: Transcript) -> Sequence[Material]:
    """Returns every piece that came before the newest question, in the order of their newest versions."""
    return transcript.reduce(_catalogued, (), transcript.answered_length)


def _catalogued(known: tuple[Material, ...], transcript: Transcript, positions: range) -> tuple[Material, ...]:
    pieces = list(known)
    for piece in filter(None, (_piece_at(transcript, at) for at in positions)):
        if earlier := _earlier_version(piece, pieces, transcript.messages):
            pieces.remove(earlier)
            versions = (*earlier.versions, piece.newest)
            piece = replace(earlier, versions=versions, file=earlier.file or piece.file, title=piece.title)
        pieces.append(piece)
    return tuple(pieces)


def _piece_at(transcript: Transcript, at: int) -> Material | None:
    messages, message = transcript.messages, transcript.messages[at]
    if message.calls or not (transcript.size(at) >= SMALLEST_TOKENS or message.attachments):
        return None
    is_said = (pasted := is_typed(messages, at)) or kind_at(messages, at) is Kind.REPLY
    # A client's template, or a model's reasoning, can make a short text look long.
    if not is_said or (len(_text_of(message)) < SMALLEST_TOKENS and not message.attachments):
        return None
    piece = replace(message.derive(_described), versions=(Version(at, transcript.size(at), pasted),))
    asked = None if pasted else next((messages[i] for i in reversed(range(at)) if is_typed(messages, i)), None)
    return replace(piece, lead=_text_of(asked)[:LEAD_LENGTH].partition("\n")[0]) if asked else piece


def _earlier_version(piece: Material, pieces: Sequence[Material], messages: Sequence[Message]) -> Material | None:
    """Returns the piece that this one revises: one of the latest, or any that has its name."""
    latest = [each for each in pieces[-5 * COMPARED_PIECES :] if each.is_work][-COMPARED_PIECES:]
    named = [each for each in pieces if piece.shares_name(each)] if piece.file or piece.title else []
    candidates = dict.fromkeys([*reversed(named[-COMPARED_PIECES:]), *pieces[-1:], *reversed(latest)])
    return next((each for each in candidates if _revises(piece, each, messages)), None)


def _revises(piece: Material, earlier: Material, messages: Sequence[Message]) -> bool:
    new, old = piece.newest, earlier.newest
    if piece.file and earlier.file and piece.file != earlier.file:
        return False
    is_named = piece.shares_name(earlier)
    if is_named and not piece.is_code and any(map(str.isdigit, values(piece.title))):
        # A numbered title, such as "Chapter 2", names one thing however it is rewritten.
        return True
    # A snippet of a file is no version of it.
    if 2 * new.tokens < old.tokens:
        return False
    is_retitled = bool(piece.title and earlier.title) and not is_named
    # A short request between two texts is likely to ask for a change.
    follows = new.position - old.position <= 2 and width(_text_of(messages[new.position - 1])) <= LEAD_LENGTH // 2
    is_expected = is_named or (follows and not is_retitled and not piece.is_code)
    least = SAME_WORK_IF_EXPECTED if is_expected else SAME_WORK
    # Two tables of one kind have much in common.
    least = SAME_PASTE if new.pasted and old.pasted and not is_named else least
    sketches = (messages[version.position].derive(_sketch) for version in (new, old))
    return bool(Indel.normalized_similarity(*sketches, score_cutoff=least))


def _text_of(message: Message) -> str:
    text = request_text(message) if message.role == "user" else spoken(message)
    return text[stamp_of(text)[1] :]


def _described(message: Message) -> Material:
    """Returns what a text says of itself, with no version yet."""
    text = _text_of(message)
    opening, fence, _ = text[: 2 * LEAD_LENGTH].partition("```")
    lead = opening[:LEAD_LENGTH].partition("\n")[0]
    named = opening if fence else lead if message.role == "user" else ""
    files = [*message.attachments, *(found[0] for found in _FILE.finditer(named) if is_path(f"a.{found[1]}")), ""]
    # A title stands first, or after one line that introduces it.
    heading = _TITLE.search("\n".join([line for line in opening.splitlines() if line.strip("- ")][:2]))
    # An answer in sections opens with the first of them, which is no name for it.
    is_section = heading and heading.start() and not heading[0].startswith("# ") and len(_TITLE.findall(text)) > 1
    title = (heading[1] or heading[2]).strip("* \r") if heading and not is_section else ""
    is_code = 2 * sum(map(len, text.split("```")[1::2])) > len(text)
    return Material((), one_line(files[0], NAME_LENGTH), title, lead, is_code)


def _sketch(message: Message) -> str:
    """Returns one character for each of its first words, since strings are the quickest to compare."""
    start = _text_of(message)[: 8 * COMPARED_WORDS].lower()
    found = (_ASCII_WORD if start.isascii() else _WORD).findall(start)[:COMPARED_WORDS]
    return "".join([chr(crc32(word.encode()) % 0xD000) for word in found])
