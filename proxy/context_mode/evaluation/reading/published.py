"""Reads LoCoMo and LongMemEval records as cases. Sessions are joined in order, and each opens with its date."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from context_mode.evaluation.cases import Case, Probe
from context_mode.exports.checking import Lenient, Text
from context_mode.formats.message import Json

SYSTEM_TEXT = "Answer questions about this conversation briefly."
ADVERSARIAL = 5

# As published, ids also come as "D8:6; D9:17", "D:11:26" and "D30:05".
_TURN_ID = re.compile(r"D:?(\d{1,6}):(\d{1,6})", re.IGNORECASE)
_SESSION_KEY = re.compile(r"session_(\d{1,6})")
_ALTERNATIVE = re.compile(r"\. .{0,200}\balso acceptable\.?$")


class Utterance(Lenient):
    speaker: Text
    dia_id: str
    text: Text = ""
    blip_caption: Text | None = None

    @property
    def line(self) -> str:
        photo = f" [shares a picture: {self.blip_caption}]" if self.blip_caption else ""
        return f"{self.speaker}: {self.text}{photo}"


class Question(Lenient):
    question: Text
    answer: Text | None = None
    evidence: list[str] = Field(default_factory=list)
    category: int | None = None


class LocomoSessions(Lenient):
    sessions: dict[int, list[Utterance]]
    dates: dict[int, Text]

    @classmethod
    def gathered(cls, data: Any) -> Any:
        """Gathers the sessions from the keys `session_N` and `session_N_date_time`."""
        if not isinstance(data, dict):
            return data
        keys = {int(match[1]): key for key in data if (match := _SESSION_KEY.fullmatch(key))}
        dates = {number: data.get(f"{key}_date_time") or "" for number, key in keys.items()}
        return {"sessions": {number: data[keys[number]] for number in sorted(keys)}, "dates": dates}


class Locomo(Lenient):
    sample_id: Text = ""
    conversation: Annotated[LocomoSessions, BeforeValidator(LocomoSessions.gathered)]
    qa: list[Question]

    def as_case(self) -> Case:
        """Returns the case, in which whoever speaks first is the user."""
        sessions, dates = self.conversation.sessions, self.conversation.dates
        said = [utterance for session in sessions.values() for utterance in session]
        by_id = {name: one.text.strip() or one.blip_caption for one in said for name in _turn_ids([one.dia_id])}
        roles = {said[0].speaker: "user"} if said else {}
        dated = (
            (dates[number], [(roles.get(one.speaker, "assistant"), one.line) for one in session])
            for number, session in sessions.items()
        )
        probes = [
            Probe(ask=asked.question, evidence=evidence, answer=_key_points(asked.answer))
            for asked in self.qa
            if asked.category != ADVERSARIAL
            and (evidence := list(filter(None, map(by_id.get, _turn_ids(asked.evidence)))))
        ]
        messages = _joined(SYSTEM_TEXT, dated)
        return Case(id=self.sample_id, messages=messages, probes=probes, skipped=len(self.qa) - len(probes))


class LabelledMessage(Lenient):
    role: str
    content: Text
    has_answer: bool = False


class LongMemEval(Lenient):
    question_id: Text
    question_type: str = ""
    question: Text
    question_date: Text = ""
    answer: Text | None = None
    haystack_dates: list[Text]
    haystack_sessions: list[list[LabelledMessage]]

    @model_validator(mode="after")
    def _a_date_for_each_session(self) -> Self:
        if len(self.haystack_dates) != len(self.haystack_sessions):
            raise ValueError("haystack_dates must hold one date for each of haystack_sessions")
        return self

    def as_case(self) -> Case:
        # The dates are written year first, and the sessions are not always in their order.
        sessions = sorted(zip(self.haystack_dates, self.haystack_sessions, strict=True), key=lambda pair: pair[0])
        marked = (
            [said.content for said in session if said.has_answer and said.content.strip()] for _, session in sessions
        )
        found = list(filter(None, marked))
        replaced = found[:-1] if self.question_type == "knowledge-update" else []
        evidence, stale = ([text for texts in group for text in texts] for group in (found[len(replaced) :], replaced))
        probes = []
        if evidence and not self.question_id.endswith("_abs"):
            probes.append(Probe(ask=self.question, evidence=evidence, stale=stale, answer=_key_points(self.answer)))
        today = f" Today is {self.question_date}." if self.question_date else ""
        dated = ((date, [(said.role, said.content) for said in session]) for date, session in sessions)
        messages = _joined(SYSTEM_TEXT + today, dated)
        return Case(id=self.question_id, messages=messages, probes=probes, skipped=1 - len(probes))


def _turn_ids(texts: Iterable[str]) -> list[tuple[int, int]]:
    return list(dict.fromkeys((int(session), int(turn)) for text in texts for session, turn in _TURN_ID.findall(text)))


def _key_points(answer: str | None) -> list[str]:
    return [point] if (point := _ALTERNATIVE.sub("", answer or "").strip()) else []


def _joined(system: str, sessions: Iterable[tuple[str, Sequence[tuple[str, str]]]]) -> list[Json]:
    """Joins the messages so that roles alternate, as chat templates demand, and a question can follow."""
    turns: list[tuple[str, list[str]]] = [("user", [])]
    for date, session in sessions:
        for at, (role, text) in enumerate(session):
            if role != turns[-1][0]:
                turns.append((role, []))
            turns[-1][1].append(f"[{date}] {text}" if date and not at else text)
    if turns[-1][0] == "user":
        turns.append(("assistant", []))
    spoken = ({"role": role, "content": "\n".join(texts) or "..."} for role, texts in turns)
    return [{"role": "system", "content": system}, *spoken]
