import pytest

from tests.support.conversations import SYSTEM, exchange, small_talk, user
from tests.support.documents_in_chat import prose
from tests.support.loopback import eventually
from tests.support.model import Reset, Stall, calling, refusal

PRICES = "The kettle was 1999 and is now 1499."
HISTORY = [SYSTEM, *small_talk(3), *exchange(PRICES), *small_talk(60, seed=1), user("Go on.")]
TOOLS = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]


def test_a_summary_is_asked_for_in_isolated_calls_that_fit_the_window(app):
    app.send([SYSTEM, *small_talk(400), user("Go on.")], body={"tools": TOOLS, "seed": 5, "temperature": 2})
    assert len(app.side_calls) > 10
    assert {frozenset(call.body) for call in app.side_calls} == {frozenset({"model", "messages", "max_tokens"})}
    assert not app.model.faults


def test_a_policy_can_name_another_model_or_none(app):
    app.send(HISTORY, policy="scribe")
    assert any(call.body["model"] == "scribe" for call in app.model.calls)
    assert "1499" in app.send(HISTORY, policy="extractive", mode="compressed").prompt
    assert not app.side_calls


def test_the_next_summary_is_written_before_it_is_needed(app):
    app.summarise = lambda call: "Goal: compare hobbies before choosing one"
    history, written_ahead = [SYSTEM, *small_talk(45)], False
    for stop in range(2, len(history), 2):
        sent = app.send(history[:stop], mode="compressed")
        if sent.header("route") == "compressed":
            break
        if sent.call.tokens > 2750:
            written_ahead = eventually(lambda: app.side_calls)
    assert written_ahead
    assert "compare hobbies before choosing one" in sent.prompt
    assert len({call.raw for call in app.side_calls}) == len(app.side_calls) <= 2


@pytest.mark.parametrize(
    ("reply", "fallback"),
    [
        (refusal(500, "Down."), "summary_failed"),
        (Reset(), "summary_failed"),
        (Stall(), "summary_late"),
        ("", "summary_rejected"),
        ("I'm sorry, but I can't help with that.", "summary_rejected"),
        (calling("run"), "summary_rejected"),
        ('{"goal": "cut o', "summary_rejected"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_failing_summariser_gives_an_extractive_summary_that_stands(app, reply, fallback):
    app.summarise = lambda call: reply
    first = app.send(HISTORY, mode="compressed", policy="hasty" if reply == Stall() else "default")
    assert first.degraded == {fallback}
    assert PRICES in first.prompt
    assert f'context_mode_fallbacks_total{{name="{fallback}"}}' in app.proxy.http.get("/metrics").text
    app.summarise = lambda call: "Goal: something else"
    later = [*HISTORY[:-1], *exchange("Go on."), user("And then?")]
    second = app.send(later, mode="compressed", policy="hasty" if reply == Stall() else "default")
    assert second.messages[:2] == first.messages[:2]


def test_a_number_that_the_summariser_invents_is_dropped_and_a_lost_one_restored(app):
    app.summarise = lambda call: "Confirmed facts:\n- The kettle costs 7777."
    prompt = app.send(HISTORY, mode="compressed").prompt
    assert "7777" not in prompt
    assert PRICES in prompt


def test_a_changing_system_prompt_costs_no_summaries(app):
    app.send(HISTORY)
    paid = len(app.side_calls)
    for second in range(5):
        clock = {"role": "system", "content": f"The time is 12:00:{second} " + "tick " * second}
        assert app.send([clock, *HISTORY[1:]]).messages[0] == clock
    assert len(app.side_calls) == paid


@pytest.mark.parametrize("rewrite", ["trims", "restamps"])
def test_a_client_that_rewrites_its_history_on_each_turn_cannot_run_up_summaries(app, rewrite):
    history = small_talk(70, seed=2)
    for turn in range(12):
        window = history[2 * turn : 2 * turn + 101]
        if rewrite == "restamps":
            window = [user(f"Asked on turn {turn}."), *history[1 : 2 * turn + 101]]
        sent = app.send([SYSTEM, *window])
        if turn == 2:
            paid = len(app.side_calls)
    assert len(app.side_calls) == paid
    assert "history_rewritten" in sent.degraded


def test_the_summary_does_not_grow_over_many_compactions(app):
    app.summarise = lambda call: "Confirmed facts:\n" + "\n".join(call.text.split(". ")[-8:-2]).replace("[", "")
    history = [SYSTEM]
    for day in range(40):
        history += [*exchange(f"Batch B-{7000 + day} weighed {day + 300} kg."), *small_talk(8, seed=day)]
    heads = [app.send(history[:stop], mode="compressed").messages[1]["content"] for stop in range(100, 720, 36)]
    assert len(set(heads)) > 8
    assert max(map(len, heads)) < 4 * 0.35 * 4096


def test_the_summariser_reads_the_middle_of_every_reply(app):
    items = [f"Pia sends the quote for lot {n} by Friday." for n in range(12)]
    minutes = [m for n, item in enumerate(items) for m in exchange("Next.", f"{prose(n, 20)} {item} {prose(-n, 20)}")]
    sent = app.send([SYSTEM, *minutes, user("Go on.")], mode="compressed")
    read = "".join(call.text for call in app.side_calls)
    assert app.side_calls and all(item in read or item in sent.prompt for item in items)


def test_in_a_running_conversation_the_summary_is_asked_for_on_top_of_the_cached_prompt(app):
    app.summarise = lambda call: "Goal: learn how comets compare with tides"
    sent = app.converse([SYSTEM, *small_talk(40)], mode="compressed")
    (call,) = app.side_calls
    assert call.messages[:21] == [SYSTEM, *small_talk(10)] and call.cached_tokens > 0.8 * call.tokens
    assert "learn how comets compare with tides" in sent[-1].prompt
