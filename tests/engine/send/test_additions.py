"""Tests the proxy's additions and its own calls, before servers that refuse as the subscription backends do."""

import pytest

from context_mode.engine.models.summary_calls import _guessed_size
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback
from context_mode.formats import CHAT, MESSAGES, RESPONSES
from context_mode.formats.request import Request
from context_mode.upstream.additions import send_with_additions
from context_mode.upstream.reply import Reply
from tests.support.conversations import small_talk, tokenizer, user
from tests.support.engines import in_process
from tests.support.loopback import refusal

LONG = [*small_talk(80), user("What about owls?")]
EXTRACTIVE = {"mode": "compressed", "summary": {"writer": "extractive"}}
SUBSCRIBER = {"authorization": "Bearer sk-ant-oat01-token"}
LITE = "x-openai-internal-codex-responses-lite"
SCHEMA = {"type": "object"}
BODIES = {
    CHAT: {"model": "gpt-4o", "tools": [{"type": "function", "function": {"name": "run", "parameters": SCHEMA}}]},
    MESSAGES: {"model": "claude-opus-5-5", "max_tokens": 99, "tools": [{"name": "run", "input_schema": SCHEMA}]},
    RESPONSES: {"model": "gpt-5.6", "tools": [{"type": "function", "name": "run", "parameters": SCHEMA}]},
}


def body_of(format, history=LONG, **fields):
    return BODIES[format] | {format.history_key: history} | fields


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(
    ("format", "field", "kept"),
    [
        (RESPONSES, "prompt_cache_breakpoint", "recall_conversation"),
        (RESPONSES, "recall_conversation", "prompt_cache_breakpoint"),
        (MESSAGES, "cache_control", "recall_conversation"),
        (CHAT, "stream_options", "recall_conversation"),
    ],
)
async def test_a_refused_addition_is_taken_out_and_only_that_one_stays_out(tmp_path, format, field, kept, is_named):
    async with in_process(tmp_path, format, recall={"tool": True}, **EXTRACTIVE) as proxy:
        refused = refusal(400, f"Unsupported parameter: {field}" if is_named else "Bad request")
        proxy.server.script = lambda call: refused if field.encode() in call.raw else "Noted."
        completion, answer = await proxy.send(body_of(format, stream=True))
        assert answer.text == "Noted."
        assert Fallback.ADDITION_REFUSED in completion.turn.fallbacks
        proxy.server.calls.clear()
        assert (await proxy.send(body_of(format, stream=True)))[1].text == "Noted."
        [call] = proxy.server.calls
        assert kept.encode() in call.raw


async def test_a_clients_own_mistake_comes_back_to_it_and_teaches_nothing(tmp_path):
    async with in_process(tmp_path, RESPONSES, **EXTRACTIVE) as proxy:
        proxy.server.script = lambda call: refusal(400, "Too hot.") if "temperature" in call.body else "Noted."
        completion, _ = await proxy.send(body_of(RESPONSES, temperature=9))
        assert (completion.reply.status, b"Too hot." in completion.reply.body) == (400, True)
        await proxy.send(body_of(RESPONSES))
        assert b"prompt_cache_breakpoint" in proxy.server.calls[-1].raw


async def test_no_call_of_our_own_is_made_on_a_claude_subscription(tmp_path):
    async with in_process(tmp_path, MESSAGES, mode="compressed", conflicts={"check": "model"}) as proxy:
        completion, _ = await proxy.send(body_of(MESSAGES, [user("Always answer in French."), *LONG[1:]]), SUBSCRIBER)
        assert completion.prepared.compacted
        assert (len(proxy.server.calls), Fallback.SUMMARY_FAILED in completion.turn.fallbacks) == (1, False)
        with pytest.raises(UpstreamError, match="subscription"):
            await proxy.engine.resources.summary_calls.ask(
                completion.turn, completion.prepared.target, [user("Sum up.")], 50
            )
        assert len(proxy.server.calls) == 1


def chatgpt(call):
    body = call.body
    if "max_output_tokens" in body:
        return refusal(400, "Unsupported parameter: max_output_tokens")
    is_lite = body.get("parallel_tool_calls") is False and body.get("reasoning", {}).get("context") == "all_turns"
    is_streamed = body.get("stream") is True and body.get("store") is False
    return "A summary." if is_streamed and is_lite and LITE in call.headers else refusal(400, "Bad request")


async def test_both_kinds_of_summary_call_work_for_codex(tmp_path):
    async with in_process(tmp_path, RESPONSES) as proxy:
        proxy.server.script = chatgpt
        form = {"stream": True, "store": False, "parallel_tool_calls": False, "reasoning": {"context": "all_turns"}}
        completion, _ = await proxy.send(body_of(RESPONSES, LONG[:1], **form), {LITE: "true"})
        calls, turn, prepared = proxy.engine.resources.summary_calls, completion.turn, completion.prepared
        assert (await calls.ask(turn, prepared.target, [user("Sum up.")], 50)).text == "A summary."
        assert (await calls.ask_on_top(turn, prepared.target, prepared.body, "Sum up.", 50)).text == "A summary."


@pytest.mark.parametrize("format", BODIES, ids=lambda format: format.name)
async def test_a_summary_on_top_of_the_last_prompt_is_read_from_the_cache(tmp_path, format):
    async with in_process(tmp_path, format, window=100_000, mode="full") as proxy:
        completion, _ = await proxy.send(body_of(format, top_p=0.5, metadata={"user_id": "u"}))
        turn, prepared = completion.turn, completion.prepared
        answer = await proxy.engine.resources.summary_calls.ask_on_top(
            turn, prepared.target, prepared.body, "Sum up.", 500
        )
    first, second = proxy.server.calls
    assert (answer.text, proxy.server.faults) == ("Noted.", [])
    assert second.text.endswith("Sum up.") and second.cached_tokens >= 0.99 * first.tokens
    assert not second.body.keys() & {"top_p", "metadata"} and second.body["tools"] == first.body["tools"]
    assert second.body.get("tool_choice") == (None if format is MESSAGES else "none")
    assert format.output_limit(second.body) == 500


def test_an_instruction_may_follow_a_system_message_and_leaves_room_to_think():
    thinking = {"type": "enabled", "budget_tokens": 2000}
    body = body_of(MESSAGES, [user("Go"), {"role": "system", "content": "It is Monday."}], thinking=thinking)
    roles = [message["role"] for message in MESSAGES.with_user_turn(body, "Sum up.")["messages"]]
    assert roles == ["user", "system", "assistant", "user"]
    assert MESSAGES.output_additions(500, "", body)["max_tokens"](MESSAGES.prompt_of(body))["max_tokens"] == 2500


async def test_two_refused_additions_are_both_remembered_and_one_that_was_only_mentioned_is_not():
    additions = {name: lambda body, name=name: body | {name: True} for name in ("tool", "marker", "usage")}

    async def send(body):
        words = "Unknown field: usage" if "usage" in body else "Bad field in tool_result" if "marker" in body else ""
        return Reply(400 if words else 200, body=words.encode())

    assert (await send_with_additions({}, additions, (), send))[1].refused == {"usage", "marker"}


def test_an_unreported_prompt_is_sized_from_samples_within_a_few_percent():
    request = Request({"model": "m", "messages": [user(" ".join(each["content"] for each in small_talk(600)))]})
    counted = tokenizer().count(request.messages[0]["content"])
    assert _guessed_size(tokenizer(), request) == pytest.approx(counted, rel=0.03)
