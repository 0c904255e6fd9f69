"""Tests that each format's rules hold after a cut."""

import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.budget import Budget
from context_mode.context.compaction.cuts import deep_cut, legal_places
from context_mode.context.compaction.writing import compact, fit_cut
from context_mode.context.limits import Limits
from context_mode.context.policy import Mode, Policy
from context_mode.context.prompt.render import render
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.errors import RequestError
from context_mode.formats import CHAT, FORMATS, MESSAGES, RESPONSES
from context_mode.formats.entries import entry_of
from context_mode.formats.request import Request
from tests.support.conversations import small_talk, tokenizer, transcript_of, user
from tests.support.strategies import json_values, seeded

OUTPUT = "".join(f"line {n} of the build log\n" for n in range(60))
TASK = user("Repair the importer.")


def text(words):
    return {"type": "text", "text": words}


def step(n, results=1, output=OUTPUT):
    ids = [f"toolu_{n}_{k}" for k in range(results)]
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": f"sig{n}"}
    uses = [{"type": "tool_use", "id": id, "name": "run", "input": {"command": f"cat {id}"}} for id in ids]
    answers = [{"type": "tool_result", "tool_use_id": id, "content": f"{id}\n{output}"} for id in ids]
    return [{"role": "assistant", "content": [thinking, text("Next."), *uses]}, {"role": "user", "content": answers}]


def steps(count, start=0):
    return [message for n in range(start, start + count) for message in step(n)]


def items(n):
    return [
        {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": f"enc{n}"},
        {"type": "message", "id": f"msg_{n}", "role": "assistant", "phase": "commentary", "content": "Next."},
        {"type": "custom_tool_call", "id": f"ctc_{n}", "call_id": f"call_{n}", "name": "exec", "input": "make"},
        {"type": "custom_tool_call_output", "call_id": f"call_{n}", "output": f"{n}\n{OUTPUT}"},
    ]


def many_items(count, start=0):
    return [item for n in range(start, start + count) for item in items(n)]


def read(format, body):
    return transcript_of(Request.read({"model": "m", **body}, format=format).messages)


def cut_body(format, body, cut, **options):
    before = copy.deepcopy(body)
    transcript = read(format, body)
    sent = format.with_entries(body, render(transcript, Tail.of(transcript, cut), **options).messages)
    assert body == before
    return sent


def compacted(format, body, window=2048):
    transcript = read(format, body)
    budget = Budget.of(Policy(), Limits(window), transcript.system_tokens, output=100, has_tools=True)
    cut = fit_cut(transcript, deep_cut(transcript, Cut(), budget, budget.tail, budget.room), budget, Mode.HYBRID)
    made = compact(transcript, cut, None, budget, Mode.HYBRID)
    sent = cut_body(format, body, made.cut, head=made.head.text)
    assert read(format, sent).tokens() <= budget.room
    return sent


@pytest.mark.parametrize(
    ("format", "body"),
    [
        (CHAT, {"messages": [TASK, *step(0, results=3)]}),
        (MESSAGES, {"system": [text("Be brief.")], "messages": [TASK | {"future": 1}, *step(0, results=3)]}),
        (MESSAGES, {"messages": [TASK, step(0)[0], user([*step(0)[1]["content"], text("Hurry."), {"type": "new"}])]}),
        (RESPONSES, {"instructions": "Be brief.", "input": [TASK, {"type": "new", "a": 1}, *many_items(2)]}),
    ],
)
def test_what_is_not_edited_goes_back_as_it_came(format, body):
    assert cut_body(format, body, Cut()) == body


@pytest.mark.parametrize("format", [CHAT, MESSAGES])
def test_anthropic_parts_are_counted_by_their_text_and_stay_paired(format):
    short = read(format, {"messages": [TASK, *step(0, results=2, output="ok")]})
    assert [message.role for message in short.messages] == ["user", "assistant", "tool", "tool"]
    assert short.call_of(3).arguments == '{"command":"cat toolu_0_1"}'
    assert short.tokens() < 100
    first, *rest = compacted(format, {"messages": [TASK, *steps(20)]})["messages"]
    assert first["content"].endswith(TASK["content"])
    assert rest == steps(20)[-len(rest) :]
    assert rest[0]["role"] == "assistant"


def test_a_block_goes_after_the_results_that_share_a_message_with_the_question():
    call, results = step(0, results=2)
    body = {"messages": [TASK, call, user([*results["content"], text("And the exporter?")])]}
    last = cut_body(MESSAGES, body, Cut(), brought={4: "RECALL"})["messages"][-1]
    assert last == user([*results["content"], text("RECALL"), text("And the exporter?")])


def test_a_cut_at_words_that_follow_results_leaves_no_result_behind():
    call, results = step(0)
    body = {"messages": [TASK, call, user([*results["content"], text("Now the exporter.")])]}
    assert cut_body(MESSAGES, body, Cut(3))["messages"] == [user([text("Now the exporter.")])]


def test_a_step_of_many_calls_keeps_each_call_and_no_block_is_emptied():
    call, results = compacted(MESSAGES, {"messages": [TASK, *step(0, results=30)]}, window=4096)["messages"][-2:]
    assert call == step(0, results=30)[0]
    assert all(result["content"] for result in results["content"])


@pytest.mark.parametrize(
    ("format", "opening", "closing"),
    [
        (
            MESSAGES,
            [{"role": "assistant", "content": [{"type": "server_tool_use", "id": "srv", "name": "web_search"}]}],
            [{"role": "assistant", "content": [{"type": "web_search_tool_result", "tool_use_id": "srv"}]}],
        ),
        (
            RESPONSES,
            [{"type": "program", "id": "p", "call_id": "prog", "code": "go()", "fingerprint": "f"}],
            [{"type": "program_output", "id": "o", "call_id": "prog", "result": "done"}],
        ),
    ],
)
def test_no_cut_falls_between_a_call_and_a_result_that_comes_steps_later(format, opening, closing):
    work = steps if format is MESSAGES else many_items
    history = [TASK, *work(2), *opening, *work(3, start=2), *closing]
    assert legal_places(read(format, {format.history_key: history})) == [3, 5]


def test_no_cut_passes_a_call_that_is_still_running():
    call, results = step(1)
    running = user([results["content"][0] | {"status": "running"}])
    assert legal_places(read(MESSAGES, {"messages": [TASK, *step(0), call, running, *steps(2, start=2)]})) == [3]


def test_folded_system_messages_still_define_their_tools_and_effort_in_one_message_after_the_user():
    def setting(name, effort):
        change = {"type": "tool_addition", "tool": {"name": name}}
        return {"role": "system", "content": [text("A note."), change], "output_config": {"effort": effort}}

    history = [TASK, setting("grep", "low"), *steps(3), setting("fetch", "high"), *steps(20, start=3)]
    _, settings, following, *_ = compacted(MESSAGES, {"messages": history})["messages"]
    assert [part["tool"]["name"] for part in settings["content"]] == ["grep", "fetch"]
    assert (settings["role"], settings["output_config"], following["role"]) == (
        "system",
        {"effort": "high"},
        "assistant",
    )


def test_a_deferred_tool_is_loaded_once_the_result_that_defined_it_is_folded():
    call, results = step(0)
    found = user([results["content"][0] | {"content": [{"type": "tool_reference", "tool_name": "fetch"}]}])
    tools = [{"name": name, "description": OUTPUT, "defer_loading": True} for name in ("fetch", "other")]
    body = {"tools": tools, "messages": [TASK, call, found, *steps(20, start=1)]}
    assert ["defer_loading" in tool for tool in compacted(MESSAGES, body)["tools"]] == [False, True]
    assert Request({"model": "m", **body}, format=MESSAGES).schema_tokens(tokenizer()) < 1.2 * tokenizer().count(
        json.dumps(OUTPUT)
    )


def test_only_the_newest_compaction_of_anthropic_is_sent_and_it_comes_first():
    def reply(summary):
        return {"role": "assistant", "content": [{"type": "compaction", "content": summary}, text("Going on.")]}

    history = [TASK, reply("older"), user("More."), reply("newer"), *small_talk(40), user("Go on.")]
    sent = compacted(MESSAGES, {"messages": history})["messages"]
    assert sent[0] == {"role": "assistant", "content": [{"type": "compaction", "content": "newer"}]}
    assert json.dumps(sent).count('"compaction"') == 1


def test_items_that_define_tools_or_hold_a_compaction_outlive_the_cut_and_a_trigger_stays_last():
    first, later = ({"type": "additional_tools", "role": "developer", "tools": [{"name": n}]} for n in "ab")
    kept = [{"type": "compaction", "encrypted_content": "x"}, later]
    updates = [
        {"type": "configuration_update", "reasoning": r} for r in ({"effort": "low", "a": 1}, {"effort": "high"})
    ]
    history = [
        first,
        TASK,
        *kept,
        updates[0],
        *items(0),
        updates[1],
        *many_items(20, 1),
        {"type": "compaction_trigger"},
    ]
    sent = compacted(RESPONSES, {"input": history})["input"]
    assert sent[0] == first and sent[-1] == history[-1]
    assert all(item in sent for item in kept)
    assert [item["reasoning"] for item in sent if item.get("type") == "configuration_update"] == [
        {"effort": "high", "a": 1}
    ]


def test_a_cut_keeps_each_step_of_responses_whole_with_its_ids_and_phase():
    _, *rest = compacted(RESPONSES, {"input": [TASK, *many_items(20)]})["input"]
    assert rest == many_items(20)[-len(rest) :]
    assert rest[0]["type"] == "reasoning"


def test_items_whose_reasoning_is_left_out_lose_their_ids_and_later_ones_keep_both():
    sent = cut_body(RESPONSES, {"input": [TASK, *many_items(2)]}, Cut(), reasoning_from=3)["input"]
    assert sent[1:4] == [{key: value for key, value in item.items() if key != "id"} for item in items(0)[1:]]
    assert sent[4:] == items(1)


def test_a_call_that_follows_its_sibling_s_result_loses_its_id_with_their_reasoning():
    history = [TASK, *items(0), *items(1)[2:]]
    assert "id" not in cut_body(RESPONSES, {"input": history}, Cut(3, task=0))["input"][1]


def test_reasoning_stays_beside_an_item_that_cannot_do_without_it():
    body = {"input": [TASK, items(0)[0], {"type": "web_search_call", "id": "ws_1"}, items(0)[1], user("More.")]}
    assert cut_body(RESPONSES, body, Cut(), reasoning_from=3) == body


@pytest.mark.parametrize(
    ("format", "body", "key", "expected"),
    [
        (MESSAGES, {"messages": [TASK]}, "system", "RULES"),
        (MESSAGES, {"system": [text("Own.")], "messages": [TASK]}, "system", [text("Own."), text("RULES")]),
        (RESPONSES, {"input": "Hello."}, "instructions", "RULES"),
        (RESPONSES, {"instructions": "Own.", "input": "Hello."}, "instructions", "Own.\n\nRULES"),
    ],
)
def test_a_policy_s_rules_join_the_format_s_own_system_text(format, body, key, expected):
    assert cut_body(format, body, Cut(), system_additions=["RULES"])[key] == expected


@pytest.mark.parametrize(("limit", "budget"), [(40_000, 31_999), (20_000, 8192), (1500, 1024), (200, 1024)])
def test_a_lowered_limit_stays_above_the_budget_for_thinking(limit, budget):
    body = MESSAGES.with_output_limit({"max_tokens": 64_000, "thinking": {"budget_tokens": 31_999}}, limit)
    assert body["thinking"]["budget_tokens"] == budget < body["max_tokens"]


kinds = "message reasoning function_call function_call_output shell_call_output computer_call_output mcp_call text"
kinds += " compaction configuration_update item_reference tool_use tool_result thinking tool_addition input_text"
keys = "text output input arguments action id call_id tool_use_id tools encrypted_content source output_config status"
fields = dict.fromkeys(keys.split(), json_values)
parts = st.fixed_dictionaries({"type": st.sampled_from(kinds.split())}, optional=fields | {"content": json_values})
roles = st.sampled_from(["user", "assistant", "system"])
odd_items = parts | st.fixed_dictionaries({"role": roles, "content": st.lists(parts, max_size=3)}, optional=fields)


@seeded
@given(st.sampled_from(list(FORMATS.values())), st.lists(odd_items, min_size=1, max_size=3))
def test_any_body_is_refused_by_name_or_can_be_read_and_edited(format, history):
    body = {format.history_key: history}
    with suppress(RequestError):
        transcript = read(format, body)
        assert transcript.system_tokens + transcript.tokens() > 0
        for raw, message in zip(transcript.raw, transcript.messages, strict=True):
            entry = entry_of(raw)
            edits = [entry.with_text("x", 0), entry.with_arguments(["{}"] * len(message.calls)), entry.without_bulk()]
            for edited in filter(None, [*edits, entry.with_breakpoint(), entry.without_reasoning()]):
                assert entry_of(edited).read().size(tokenizer()) > 0
        assert cut_body(format, body, Cut(len(transcript) // 2), head="HEAD", reasoning_from=3)
