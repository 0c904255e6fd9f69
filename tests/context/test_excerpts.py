"""Tests what is kept of a message that cannot fit."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.prompt.excerpts import excerpted, split
from context_mode.formats.entries import read_message
from tests.support.conversations import small_talk, tokenizer, tool_round, transcript_of, user

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PROSE = [message["content"] for message in small_talk(40)]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def excerpt(messages, limit, position=-1):
    before = copy.deepcopy(messages)
    raw = excerpted(transcript_of(messages), position % len(messages), limit)
    assert messages == before
    assert read_message(raw).size(tokenizer()) <= limit
    return raw


@pytest.mark.parametrize("limit", [120, 1000])
@pytest.mark.parametrize("error", ["FATAL replica rp-19 lost its lease", "OSError: no space left", "写入分区 p7 失败"])
def test_a_log_keeps_its_start_its_end_and_its_error(error, limit):
    lines = [f"step {n} done" for n in range(900)]
    text = excerpt([user("What happened?"), *tool_round("\n".join([*lines[:500], error, *lines[500:]]))], limit)[
        "content"
    ]
    assert text.startswith("step 0 done")
    assert text.endswith("step 899 done")
    assert error in text
    assert "message 3" in text


def test_a_rare_error_is_not_drowned_by_a_common_one():
    lines = [f"ERROR retry {n} timed out" for n in range(600)]
    lines[333] = "ERROR certificate has expired"
    assert lines[333] in excerpt([user("Why?"), *tool_round("\n".join(lines))], 150)["content"]


@pytest.mark.parametrize(
    ("filler", "joint", "fact", "question"),
    [
        (PROSE, "\n\n", "The Heron lathe ships with 19 chisels.", "How many chisels come with the Heron lathe?"),
        (PROSE, " ", "Deliveries to Tromsø take 11 days.", "How long is delivery to Tromsø?"),
        (
            [f"第{n}节介绍了陶器的历史和做法。" for n in range(300)],
            "",
            "苍鹭车床的保修期是十九个月。",
            "苍鹭车床保修多久？",
        ),
    ],
    ids=["paragraphs", "one line", "chinese"],
)
@pytest.mark.parametrize("asks_first", [False, True])
def test_a_paste_keeps_its_question_and_the_answer(filler, joint, fact, question, asks_first):
    body = [*filler[:45], fact, *filler[45:]]
    text = excerpt([user(joint.join([question, *body] if asks_first else [*body, question]))], 300)["content"]
    assert fact in text
    assert question in text


def test_one_line_json_keeps_the_record_that_the_call_asked_for():
    rows = [{"sku": f"SK{n:04}", "stock": n * 3} for n in range(800)]
    messages = [user("Is it in stock?"), *tool_round(json.dumps(rows), arguments={"highlight": "SK0412"})]
    assert json.dumps(rows[412]) in excerpt(messages, 200)["content"]


def test_code_keeps_the_function_that_was_asked_about():
    code = "".join(f"def rule_{n}(row):\n    return row[{n}]\n\n" for n in range(400))
    wanted = "def late_fee(days):\n    return days * 3\n"
    messages = [user("What does late_fee do?"), *tool_round(code + wanted + code)]
    assert wanted in excerpt(messages, 300)["content"]


def test_images_stay_unless_they_alone_break_the_limit():
    message = user([IMAGE, {"type": "text", "text": " ".join(PROSE)}, IMAGE])
    assert excerpt([message], 1800)["content"].count(IMAGE) == 2
    smaller = excerpt([message], 1000)
    assert smaller["content"].count(IMAGE) == 1
    assert "1 attachment(s) of message 1 left out" in read_message(smaller).text


def test_signed_thinking_is_left_alone_and_plain_reasoning_is_cut():
    thinking = {"type": "thinking", "thinking": "Let me see. " * 20, "signature": "c2ln"}
    signed = {"role": "assistant", "content": [thinking, {"type": "text", "text": " ".join(PROSE)}]}
    assert excerpt([user("Go."), signed], 200)["content"][0] == thinking
    plain = {"role": "assistant", "content": "Yes.", "reasoning_content": " ".join(PROSE)}
    assert excerpt([user("Go."), plain], 200)["content"] == "Yes."


def test_arguments_keep_their_short_values():
    call, _ = tool_round("ok", arguments={"text": "\n".join(PROSE), "rows": list(range(3000)), "path": "/srv/a.txt"})
    arguments = json.loads(excerpt([user("Save it."), call], 200)["tool_calls"][0]["function"]["arguments"])
    assert (arguments["path"], arguments["rows"][0], arguments["rows"][-1]) == ("/srv/a.txt", 0, 2999)


@pytest.mark.parametrize("text", ["a" + " " * 200_000 + "b", "z" * 100_000, "\n" * 50_000, "🌍" * 9000], ids=range(4))
def test_text_with_no_structure_is_cut_the_same_way_each_time(text):
    assert excerpt([user(text)], 60) == excerpt([user(text)], 60)
    assert "message 1" in excerpt([user(text)], 60)["content"]


texts = st.builds(str.__mul__, st.text(max_size=30), st.integers(1, 80))
data = st.recursive(
    texts | st.integers() | st.floats(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=12
)


@seeded
@given(texts, data, st.integers(60, 300))
def test_any_call_fits_its_limit_and_stays_valid_json(text, value, limit):
    call, *_ = tool_round("ok", "ok", arguments={"value": value}, content=text)
    for made in excerpt([user("Go."), call], limit)["tool_calls"]:
        assert isinstance(json.loads(made["function"]["arguments"]), dict)


@seeded
@given(texts)
def test_segments_join_up_to_their_text(text):
    assert "".join(split(text)) == text


def test_a_paste_keeps_the_row_that_its_last_line_orders_though_its_first_line_asks():
    rows = "\n".join(f"ORD-{n:05},shipped" for n in range(900))
    assert "ORD-00412,shipped" in excerpt([user(f"Can you help?\n{rows}\nShow me ORD-00412.")], 300)["content"]
