"""LoCoMo and LongMemEval records are read as cases."""

import json

import pytest

from context_mode.errors import ConfigError
from context_mode.evaluation.reading.shapes import Reading
from tests.support.conversations import user
from tests.support.model import structure_fault


def said(speaker, name, text, **more):
    return {"speaker": speaker, "dia_id": name, "text": text, **more}


def asked(evidence, **more):
    return {"question": "What happened?", "answer": "A kite", "evidence": evidence, "category": 1, **more}


DIALOGUE = {
    "speaker_a": "A",
    "speaker_b": "B",
    "session_10": [said("A", "D10:1", "The kite tore."), said("A", "D10:2", "", blip_caption="a torn kite")],
    "session_10_date_time": "9 June",
    "session_2": [said("A", "D2:1", "I built a kite."), said("B", "D2:2", "Fly it!"), said("A", "D2:3", "I will.")],
    "session_2_date_time": "1 May",
    "session_11_date_time": "a date with no session",
}
RECORD = {
    "question_id": "q1",
    "question_type": "knowledge-update",
    "question": "How many hens do I keep?",
    "question_date": "2031/03/01 (Sat) 09:00",
    "answer": 7,
    "haystack_dates": ["2031/02/02 (Sun) 10:00", "2031/01/05 (Sun) 10:00", "2031/01/01 (Wed) 10:00"],
    "haystack_sessions": [
        [{"role": "user", "content": "I have seven hens now.", "has_answer": True}],
        [{"role": "user", "content": "I keep four hens.", "has_answer": True}, {"role": "assistant", "content": "Ah."}],
        [{"role": "assistant", "content": "Welcome."}],
    ],
}


@pytest.fixture
def read(tmp_path):
    def read(*records):
        (tmp_path / "set.json").write_text(json.dumps(records, indent=1))
        return list(Reading([tmp_path / "set.json"]))

    return read


def test_locomo_sessions_join_in_order_with_dates_captions_and_alternating_roles(read):
    (case,) = read({"sample_id": "kites", "conversation": DIALOGUE, "qa": [asked(["D2:1"], answer=2031)]})
    assert case.messages[1] == user("[1 May] A: I built a kite.")
    assert case.messages[3] == user("A: I will.\n[9 June] A: The kite tore.\nA:  [shares a picture: a torn kite]")
    assert structure_fault(case.messages_for(case.probes[0])) is None
    assert (case.id, case.probes[0].answer) == ("kites", ["2031"])


@pytest.mark.parametrize(
    "ids", [["D2:1; D10:2"], ["D2:1 D10:2"], ["D:2:1", "D10:02"], ["D2:1", "D", "D9:9", "D2:1", "D10:2"]]
)
def test_malformed_evidence_ids_still_find_their_turns(read, ids):
    (case,) = read({"conversation": DIALOGUE, "qa": [asked(ids)]})
    assert case.probes[0].evidence == ["I built a kite.", "a torn kite"]


def test_adversarial_questions_and_those_without_evidence_are_counted_as_skipped(read):
    trick = {"question": "Whose boat?", "adversarial_answer": "B's", "evidence": ["D2:1"], "category": 5}
    (case,) = read({"conversation": DIALOGUE, "qa": [trick, asked([]), asked(["D7:7"]), asked(["D2:2"])]})
    assert (len(case.probes), case.skipped) == (1, 3)


def test_a_longmemeval_update_makes_the_earlier_value_stale(read):
    (case,) = read(RECORD)
    (probe,) = case.probes
    assert (probe.evidence, probe.stale, probe.answer) == (["I have seven hens now."], ["I keep four hens."], ["7"])
    assert "2031/03/01" in case.messages[0]["content"]
    assert structure_fault(case.messages_for(probe)) is None


def test_other_longmemeval_questions_need_every_marked_turn(read):
    (case,) = read(
        RECORD | {"question_type": "multi-session", "answer": "3 more. 4 (with the cock) is also acceptable."}
    )
    (probe,) = case.probes
    assert (probe.evidence, probe.answer) == (["I keep four hens.", "I have seven hens now."], ["3 more"])


def test_an_abstention_question_is_skipped(read):
    _, case = read(RECORD, RECORD | {"question_id": "q1_abs"})
    assert (case.probes, case.skipped) == ([], 1)


def test_a_broken_record_is_reported_with_its_place(read):
    with pytest.raises(ConfigError, match="item 2: haystack_dates must hold one date for each"):
        read(RECORD, RECORD | {"haystack_dates": []})
