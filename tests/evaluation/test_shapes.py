"""A file is read in every form that people save it in, and a mistake names its place."""

import gzip
import json
import lzma

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from context_mode.errors import ConfigError
from context_mode.evaluation.reading.shapes import Reading
from context_mode.exports import files
from tests.support.conversations import SYSTEM, assistant, exchange, tool_round, user

MESSAGES = [SYSTEM, *exchange("会议室在三楼。\u2028Bring the key."), user("Where is it?")]
CASE = {"id": "room", "window": 2048, "messages": MESSAGES, "probes": [{"ask": "Which floor?", "evidence": ["三楼"]}]}
SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def read_cases(path):
    return list(Reading([path]))


def read_conversation(path):
    return read_cases(path)[0]


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.jsonl"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(MESSAGES, indent=2),
        lines(*MESSAGES),
        json.dumps({"model": "gpt-4o", "temperature": 0, "messages": MESSAGES}),
        lines(CASE),
        "\ufeff" + lines(*MESSAGES).replace("\n", "\r\n\r\n"),
        json.dumps([{"Role": one["role"].upper(), "Content": one["content"]} for one in MESSAGES]),
    ],
)
def test_a_conversation_reads_the_same_in_every_form(saved, text):
    assert read_conversation(saved(text)).messages == MESSAGES


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl.gz", gzip.compress), ("A.JSONL.XZ", lzma.compress)])
def test_packed_cases_read_as_plain_ones(saved, name, pack):
    assert read_cases(saved(pack(lines(CASE).encode()), name)) == read_cases(saved(lines(CASE)))


def test_values_may_be_written_as_people_write_them(saved):
    probe = {"Ask": "How many?", "Evidence": "twelve", "answer": 12, "stale": None, "note": "mine"}
    (case,) = read_cases(saved(lines({"Window": "4k", "Messages": MESSAGES, "Probes": [probe]})))
    assert (case.id, case.window, case.probes[0].evidence, case.probes[0].answer) == ("1", 4000, ["twelve"], ["12"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(CASE)[:-1], "not closed"),
        ('{"messages": [', "not closed"),
        ("{'id': 1}", "not valid JSON at column 2"),
        ("[" * 100_000, "nested too deeply"),
        ("7", "must be a JSON object"),
        (user("Hello"), "this is a message"),
        ({"messages": MESSAGES}, "probes: is missing"),
        (CASE | {"messages": []}, "messages: must not be empty"),
        (CASE | {"messages": [{"role": "robot", "content": "Beep"}]}, "messages[0].role is 'robot'"),
        (CASE | {"messages": [{"role": "user", "text": "Hi"}]}, "messages[0] has no content"),
        (CASE | {"window": "wide"}, "window: cannot read 'wide'"),
        (CASE | {"probes": [{"ask": "Why?", "evidence": [" "]}]}, "probes[0].evidence[0]: must not be empty"),
        (CASE | {"probes": [{"evidence": ["key"]}]}, "probes[0]: needs either ask"),
        (CASE | {"probes": [{"upto": 9, "evidence": ["key"]}]}, "upto is 9, but there are 4 messages"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_reported_with_its_number_and_cause(saved, line, cause):
    bad = line + "\n" if isinstance(line, str) else lines(line)
    with pytest.raises(ConfigError, match="line 3: ") as raised:
        read_cases(saved(lines(CASE) + "\n" + bad + lines(CASE)))
    assert cause in str(raised.value)


def test_a_file_of_cases_whose_last_line_is_unfinished_is_a_mistake(saved):
    for first in (CASE, user("Hello")):
        with pytest.raises(ConfigError, match="line 2: "):
            read_cases(saved(lines(first) + '{"role": "us'))


def test_a_bad_item_of_an_array_is_reported_with_its_number(saved):
    with pytest.raises(ConfigError, match=r"item 2: messages\[1\].content must be a string"):
        read_conversation(saved(json.dumps([user("Hi"), assistant(7)])))


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"", "a.jsonl", "holds no conversation"),
        (lines(CASE).encode("utf-16"), "a.jsonl", "Save it as UTF-8"),
        (gzip.compress(lines(CASE).encode())[:-20], "a.gz", "cannot be read"),
        (b"plain", "a.xz", "cannot be read"),
    ],
    ids=["empty", "utf-16", "cut off", "not packed"],
)
def test_a_file_that_cannot_be_read_says_why(saved, content, name, cause):
    with pytest.raises(ConfigError, match=cause):
        read_cases(saved(content, name))


def test_a_small_archive_of_a_huge_file_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 1 << 20)
    with pytest.raises(ConfigError, match="more than 1 MB"):
        read_cases(saved(gzip.compress(b" " * (2 << 20)), "a.gz"))


def test_a_request_is_made_wherever_the_model_spoke_next(saved):
    messages = [SYSTEM, assistant("Hello."), user("Build"), *tool_round("one", "two"), assistant("Done."), user("Ta")]
    assert read_conversation(saved(json.dumps(messages))).requests() == {"1": 3, "1.2": 6, "2": 8}


KEYS = "role content messages probes ask upto evidence window tools qa conversation session_1 haystack_sessions"
KEYS += " mapping chat_messages chat conversations from value request response input model type uuid parentuuid payload"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["user", "", "D1:1", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@SEEDED
@given(VALUES | st.builds(lambda key, value: CASE | {key: value}, st.sampled_from(KEYS.split()), VALUES))
def test_any_json_gives_cases_or_a_message_that_names_the_file(saved, value):
    path = saved(json.dumps(value))
    try:
        assert all(conversation.messages for conversation in read_cases(path))
    except ConfigError as error:
        assert str(path) in str(error)
