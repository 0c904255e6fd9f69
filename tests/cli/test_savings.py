"""`context-mode savings`, on made-up sessions that are written down as the clients write theirs."""

import json
import random
from datetime import UTC, datetime

import pytest

from context_mode.evaluation.reading.shapes import Reading
from tests.support.commands import invoke
from tests.support.loopback import count
from tests.support.transcripts import item, line, text

PREFIX = 12_000
WORDS = ["total", "price", "order", "return", "stock", "count", "label", "shelf", "crate", "weight"]
# Dollars for a million tokens of claude-sonnet-4-5: read, written, and output.
READ, WRITE, OUTPUT = 0.3, 3.75, 15
ATTACHED_AGAIN = "<system-reminder>You read part_0.py before.</system-reminder>"
THREAD = "0000-aaaa"


def source(number, lines=150):
    words = random.Random(number)
    return "\n".join(f"value_{number}_{at} = {' + '.join(words.choices(WORDS, k=5))}" for at in range(lines))


def stamp(step):
    return datetime.fromtimestamp(1_780_000_000 + 10 * step, UTC).isoformat()


class ClaudeSession:
    """Each task reads some files and ends with a reply. Its usage is that of a cache that always hits."""

    def __init__(self):
        self.lines, self.size, self.cached, self.paid = [], PREFIX, 0, 0

    def add(self, kind, content, **fields):
        number = len(self.lines)
        reply = f"m{number}" if kind == "assistant" else ""
        self.lines.append(line(str(number), str(number - 1), kind, content, reply, timestamp=stamp(number), **fields))
        if reply:
            written = self.size - self.cached
            usage = {"cache_read_input_tokens": self.cached, "cache_creation_input_tokens": written}
            self.lines[-1]["message"]["usage"] = usage | {"input_tokens": 0, "output_tokens": 40}
            self.paid += (self.cached * READ + written * WRITE + 40 * OUTPUT) / 1e6
            self.cached = self.size
        for part in content or ():
            self.size += 4 + count(part.get("text") or part.get("content") or json.dumps(part["input"]))

    def use(self, tool, result, **arguments):
        id = f"use_{len(self.lines)}"
        self.add("assistant", [{"type": "tool_use", "id": id, "name": tool, "input": arguments}])
        self.add("user", [{"type": "tool_result", "tool_use_id": id, "content": result}])

    def work(self, tasks, reads=4):
        for task in range(tasks):
            self.add("user", [text(f"Check the sums of part {task}.")])
            for number in range(task * reads, (task + 1) * reads):
                self.use("Read", source(number), file_path=f"part_{number}.py")
            self.add("assistant", [text("The sums are right.")])
        return self

    def compact(self, trigger):
        self.add("system", None, subtype="compact_boundary", compactMetadata={"trigger": trigger})
        self.size, self.cached = PREFIX, PREFIX
        self.add("user", [text("So far, the sums were right.")], isCompactSummary=True)
        self.add("attachment", None, rendered=[{"content": ATTACHED_AGAIN}])
        return self


def codex_lines(first_ordinal, question, **meta):
    usage = {"input_tokens": PREFIX + first_ordinal, "cached_input_tokens": 0, "output_tokens": 5}
    lines = [
        ("session_meta", {"id": question, **meta}),
        ("turn_context", {"model": "gpt-5.5", "model_context_window": 258_400}),
        ("response_item", item("user", question)),
        ("response_item", item("assistant", "Done.")),
        ("token_usage_record", {"usage": usage}),
    ]
    numbered = enumerate(lines, first_ordinal)
    return [
        {"ordinal": at, "timestamp": stamp(at), "type": kind, "payload": payload} for at, (kind, payload) in numbered
    ]


def save(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in lines))
    return path


def savings(*arguments, **variables):
    return json.loads(invoke("savings", *arguments, "--json", **variables).stdout)


@pytest.fixture(scope="module")
def long_session(tmp_path_factory):
    session = ClaudeSession().work(8)
    return session, save(tmp_path_factory.mktemp("savings") / "long.jsonl", session.lines)


def test_a_long_session_is_worth_it_and_its_parts_add_up_to_what_was_paid(long_session):
    report = savings(long_session[1])
    assert report["paid"] == pytest.approx(long_session[0].paid)
    assert report["with_proxy"] < 0.9 * report["paid"] and report["verdict"]["code"] == "worth_it"
    paid, with_proxy = map(sum, zip(*report["by_purpose"].values(), strict=True))
    assert (paid, with_proxy) == pytest.approx((1, report["cost_share"]))
    assert report["by_purpose"]["cache_misses"][0] == 0 < report["by_purpose"]["cache_misses"][1]


def test_a_short_session_in_the_home_folder_is_plainly_not_worth_it(tmp_path):
    save(tmp_path / ".claude/projects/shop/short.jsonl", ClaudeSession().work(1).lines)
    result = invoke("savings", HOME=str(tmp_path), CLAUDE_CONFIG_DIR=None, CODEX_HOME=None)
    assert result.stdout.startswith("The proxy is not worth it for you.") and "long enough to compact" in result.stdout
    assert len(result.stdout.splitlines()) < 24


def test_an_edit_whose_text_would_have_been_left_out_is_counted_and_paid_for(tmp_path):
    session = ClaudeSession().work(3)
    session.add("user", [text("Go on.")])
    session.use("Read", source(99), file_path="part_99.py")
    for old in (source(0), source(99), "a line that no file ever had"):
        session.use("Edit", "Done.", file_path="part.py", old_string=old.split("\n")[70 * ("\n" in old)])
    (tmp_path / "tight.yaml").write_text("mode: compressed\nmax_context: 24k")
    report = savings(save(tmp_path / "edits.jsonl", session.lines), "--policies", tmp_path, "--policy", "tight")
    assert (report["sessions"][0]["edits"], report["sessions"][0]["edits_without_text"]) == (2, 1)
    assert report["by_purpose"]["reading_again"][1] > 0


@pytest.mark.parametrize(
    ("trigger", "limit", "happens"), [("auto", "24k", False), ("manual", "24k", True), ("auto", "200k", True)]
)
def test_the_client_still_compacts_if_the_person_asks_or_the_proxy_leaves_it_at_its_limit(
    tmp_path, trigger, limit, happens
):
    file = save(tmp_path / "compacted.jsonl", ClaudeSession().work(2).compact(trigger).work(1).lines)
    (tmp_path / "tight.yaml").write_text(f"max_context: {limit}\nsummary: {{writer: extractive}}")
    report = savings(file, "--policies", tmp_path, "--policy", "tight")
    assert report["sessions"][0]["client_compactions"] == 1
    assert [share > 0 for share in report["by_purpose"]["summaries"]] == [True, happens]
    assert (report["cost_share"] == pytest.approx(1)) == (limit == "200k")


def test_what_the_client_attaches_again_after_compacting_is_only_in_its_own_history(tmp_path):
    (conversation,) = Reading([save(tmp_path / "again.jsonl", ClaudeSession().work(1).compact("auto").work(1).lines)])
    recording = conversation.recording
    alone, whole = (str(recording.request(recording.calls[-1], made).body) for made in (recording.compactions, []))
    assert ATTACHED_AGAIN in alone and ATTACHED_AGAIN not in whole


def test_a_forked_rollout_is_read_whole_and_no_call_is_paid_for_twice(tmp_path):
    parent = [*codex_lines(0, "First."), *codex_lines(5, "After the fork.")[1:]]
    base = {"thread_id": THREAD, "end_ordinal_exclusive": 5}
    fork = save(tmp_path / "sessions/02/rollout-fork.jsonl", codex_lines(5, "Second.", history_base=base))
    assert f"its start is in the rollout of {THREAD}, which was not found" in invoke("savings", fork).stderr

    save(tmp_path / f"archived_sessions/rollout-{THREAD}.jsonl", parent)
    (whole,) = Reading([fork])
    said = [each["content"][0]["text"] for each in whole.recording.body["input"]]
    assert said == ["First.", "Done.", "Second.", "Done."]
    assert savings(fork)["sessions"][0]["calls"] == 2
    assert sorted(each["calls"] for each in savings(tmp_path)["sessions"]) == [1, 2]


@pytest.mark.parametrize("unfinished", [b'{"type": "user", "mess', '{"text": "仓'.encode()[:-1]])
def test_the_transcript_of_a_running_session_is_read_up_to_its_unfinished_line(tmp_path, unfinished):
    base = {"thread_id": THREAD, "end_ordinal_exclusive": 5}
    files = [
        save(tmp_path / "claude.jsonl", ClaudeSession().work(1, reads=1).lines),
        save(tmp_path / f"rollout-{THREAD}.jsonl", codex_lines(0, "First.")),
        save(tmp_path / "rollout-fork.jsonl", codex_lines(5, "Second.", history_base=base)),
    ]
    whole = savings(tmp_path)
    for file in files:
        file.write_bytes(file.read_bytes() + unfinished)
    assert savings(tmp_path) == whole and len(whole["sessions"]) == 3


def test_with_nothing_to_go_by_it_says_what_it_needs(tmp_path):
    variables = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": None, "CODEX_HOME": None}
    assert "Name the folder that holds yours" in invoke("savings", **variables).stderr
    chat = save(tmp_path / "chat.jsonl", [{"messages": [{"role": "user", "content": "Hello."}]}])
    assert "has both recorded usage and a model with a known price" in invoke("savings", chat).stderr


def test_replay_takes_the_window_the_prefix_and_the_policy_from_a_transcript_and_prints_a_screen(long_session):
    printed = invoke("replay", long_session[1]).stdout
    assert "policy coding-agent, mode hybrid, window 200000" in printed and "COMPACTION" in printed
    assert "Requests: 40." in printed and len(printed.splitlines()) < 45
    first = invoke("replay", long_session[1], "--turn", 1)
    assert len(first.stdout) < 600
    assert int(first.stdout.split()[2].replace(",", "")) == pytest.approx(PREFIX, rel=0.05)


def test_eval_takes_its_policy_from_a_transcript(long_session):
    scores = json.loads(invoke("eval", long_session[1], "--turns", 1, "--json").stdout)["scores"]
    assert scores[0]["name"] == "coding-agent/hybrid"
