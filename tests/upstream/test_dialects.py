"""Tests the cache markers and required fields that each provider gets."""

import copy
import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.formats import CHAT
from context_mode.upstream.additions import with_additions
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog, dialect_of, traits_of
from tests.support.conversations import SYSTEM, assistant, small_talk, tool_round, user
from tests.support.gateways import TOOLS, linked
from tests.support.model import calling

CLAUDE = Route("m", "claude-sonnet-4-6", "anthropic", relay=False)
MARKER = {"type": "ephemeral"}
catalog = cache(Catalog.read)


def conformed(route, messages, rewritten=True, stable=None, mark_cache=False, **fields):
    body = {"messages": messages, **fields}
    before = copy.deepcopy(body)
    stable = len(messages) if stable is None else stable
    dialect = dialect_of(route, traits_of(route, catalog()), mark_cache)
    result, _ = with_additions(body, CHAT.additions(dialect, rewritten=rewritten, stable=stable), ())
    assert body == before
    assert result is body or result != body
    return result


def marked(message, marker=MARKER):
    return message | {"content": [{"type": "text", "text": message["content"], "cache_control": marker}]}


def marked_positions(body):
    return [at for at, message in enumerate(body["messages"]) if "cache_control" in json.dumps(message)]


@pytest.mark.parametrize("route", [Route("m", "gpt-4o"), Route("m", "claude-sonnet-4-6")])
def test_a_server_that_may_refuse_markers_gets_none_of_ours(route):
    assert not marked_positions(conformed(route, [SYSTEM, user("Hi")], mark_cache=True))


def test_a_clients_markers_are_left_alone_in_an_untouched_request():
    messages = [SYSTEM, *small_talk(2), marked(user("Hi"))]
    assert conformed(CLAUDE, messages, rewritten=False, mark_cache=True) == {"messages": messages}


@pytest.mark.parametrize("route", [CLAUDE, Route("m", "anthropic/claude-sonnet-4.6", "openrouter")])
def test_ours_stand_before_the_recall_block_and_the_clients_newest_stays(route):
    messages = [SYSTEM, *small_talk(3), user("Recall, then a question")]
    assert marked_positions(conformed(route, messages, stable=7, mark_cache=True)) == [0, 4, 6]
    assert marked_positions(conformed(route, [*messages[:-1], marked(messages[-1])], stable=7)) == [0, 4, 6, 7]


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(0, 7), max_size=4), st.integers(0, 4), st.integers(0, 2), st.booleans(), st.booleans())
def test_there_are_never_more_than_four_markers_nor_a_long_life_after_a_short(places, lasting, rounds, recall, auto):
    messages = [SYSTEM, *small_talk(3), user("Go"), *tool_round("a", "b") * rounds]
    for number, at in enumerate(sorted(places)):
        messages[at] = marked(messages[at], MARKER | {"ttl": "1h"} if number < lasting else MARKER)
    fields = {"cache_control": MARKER} if auto else {}
    body = conformed(CLAUDE, messages, stable=7 if recall else None, mark_cache=True, **fields)
    lives = ["1h" in json.dumps(body["messages"][at]) for at in marked_positions(body)]
    assert json.dumps(body).count("cache_control") <= 4
    assert lives == sorted(lives, reverse=True)
    assert 6 in marked_positions(body)


@pytest.mark.parametrize("client_marks", [False, True])
async def test_the_cache_is_read_past_recall_and_across_rounds_longer_than_the_look_back(tmp_path, client_marks):
    async with linked("anthropic", tmp_path, window=100_000) as link:

        async def send(messages, stable):
            last = marked(messages[-1]) if client_marks else messages[-1]
            body = conformed(link.route, [*messages[:-1], last], stable=stable, mark_cache=not client_marks)
            usage = (await link.ask(body["messages"], tools=TOOLS)).usage
            return usage.cached_tokens, usage.cached_tokens + usage.cache_write_tokens

        history, rounds = [SYSTEM, *small_talk(5)], tool_round(*"abcdefghijklmno")
        await send([*history, user("Another recall. Go")], len(history))
        before_recall, _ = await send([*history, user("Recall A. Go")], len(history))
        past, first_round = await send([*history, user("Recall A. Go"), *rounds], len(history))
        assert past >= before_recall > 0.9 * link.server.calls[0].tokens
        assert (await send([*history, user("Recall A. Go"), *rounds * 2], len(history)))[0] == first_round
        history += [user("Go"), *rounds * 2, assistant("Done.")]
        assert (await send([*history, user("Recall B. Again")], len(history)))[0] == before_recall


@pytest.mark.parametrize("options", [{}, {"reasoning_effort": "low"}, {"thinking": {"type": "adaptive"}}])
async def test_bound_thinking_survives_a_rewrite_of_its_past(tmp_path, options):
    async with linked("anthropic", tmp_path, "anthropic/claude-opus-5-5") as link:
        link.server.script = lambda call: calling("run") | {"reasoning_content": "Look first."}
        answer = await link.ask("Recall. Go", tools=TOOLS, **options)
        asked = link.server.calls[0].body
        rest = [*answer.items, {"role": "tool", "tool_call_id": answer.calls[0].id, "content": "ok"}]
        assert b"bound to a different" in (await link.send([user("Go"), *rest], tools=TOOLS, **options)).body
        for first, kept in ("Go", False), ("Recall. Go", True):
            await link.ask(**conformed(link.route, [user(first), *rest], tools=TOOLS, **options))
            assert ("Look first." in link.server.calls[-1].text) is kept
        sent = link.server.calls[-1].body
        assert sent.get("output_config") == asked.get("output_config")
        assert sent["thinking"].items() >= asked.get("thinking", {}).items()


def test_a_call_id_that_is_used_again_is_renamed_for_claude_with_its_result():
    sent = conformed(CLAUDE, [user("Go"), *tool_round("a", "b"), *tool_round("c")], rewritten=False)["messages"]
    made = [call["id"] for message in sent for call in message.get("tool_calls", ())]
    assert made == [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    assert made == ["call_0", "call_1", "call_0-use2"]


def test_deepseek_gets_reasoning_on_every_call_and_keeps_its_own():
    messages = [user("Go"), *tool_round("a"), *tool_round("b", reasoning_content="Mine")]
    sent = conformed(Route("m", "deepseek-v4-pro", "deepseek"), messages)["messages"]
    assert [message.get("reasoning_content") for message in sent] == [None, " ", None, "Mine", None]


def test_relayed_gemini_gets_a_stand_in_only_for_a_missing_signature():
    messages = [user("Go"), *tool_round("a"), *tool_round("b")]
    messages[3]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "own"}}
    sent = conformed(Route("m", "gemini-3.5-flash", "gemini"), messages)["messages"]
    signatures = [sent[at]["tool_calls"][0]["extra_content"]["google"]["thought_signature"] for at in (1, 3)]
    assert signatures == ["skip_thought_signature_validator", "own"]
