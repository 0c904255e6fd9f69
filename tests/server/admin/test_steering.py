"""An operator's pins, corrections, restores and checkpoints change what the model gets."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.conversations import exchange, small_talk, user
from tests.support.loopback import eventually
from tests.support.operating import FACT, RULE, long_chat, then

ADDED = "Quote every price in euros."


def pin_texts(app, sent):
    return [pin["text"] for pin in app.session(sent)["pins"]]


def departures(app, sent):
    return [(pin["text"], pin["reason"], pin["by"]) for pin in app.session(sent)["former_pins"]]


def restore(app, checkpoint):
    return app.ask("POST", f"/checkpoints/{checkpoint['id']}/restore")


def test_an_added_pin_is_in_the_next_request_until_it_is_removed(app):
    first = app.send(history := [user("Plan a trip.")])
    pin = app.edit(first, "POST", "pins", {"text": ADDED})
    assert app.edit(first, "POST", "pins", {"text": f" {ADDED}\r\n"}) == pin and pin_texts(app, first) == [ADDED]
    assert ADDED in app.send(history := then(history, "To Rome.")).prompt
    app.edit(first, "DELETE", f"pins/{pin['id']}")
    assert app.send(history := then(history, "By train.")).messages == history and pin_texts(app, first) == []
    assert app.refusal("DELETE", f"/sessions/{first.header('session')}/pins/{pin['id']}")["code"] == "no_pin"


def test_a_users_pin_can_be_removed_and_put_back(app):
    first = app.send(history := long_chat(), mode="compressed")
    pin = app.session(first)["pins"][0]
    assert (pin["text"], pin["state"]) == (RULE, "pinned")
    app.edit(first, "DELETE", f"pins/{pin['id']}")
    assert RULE not in app.send(history := then(history, "Go on."), mode="compressed").prompt
    assert departures(app, first) == [(RULE, "removed", "")]
    app.edit(first, "POST", "pins", {"text": RULE})
    assert f"- {RULE}\n</pinned_rules>" in app.send(then(history, "And?"), mode="compressed").prompt


def test_a_sentence_that_is_removed_from_a_whole_turn_is_gone_from_the_page_as_from_the_prompt(app):
    first = app.send(history := [*exchange(f"{RULE} What is a loop?"), *long_chat()[3:]], mode="compressed")
    [pin] = [pin for pin in app.session(first)["pins"] if pin["text"] == RULE]
    app.edit(first, "DELETE", f"pins/{pin['id']}")
    prompt = app.send(then(history, "Go on."), mode="compressed").prompt
    assert RULE not in prompt and pin_texts(app, first)[0] == "… What is a loop?" and "… What is a loop?" in prompt


def test_a_pin_that_the_window_has_no_room_for_says_so(app):
    sent = app.send([user("Plan a trip.")])
    pins = [app.edit(sent, "POST", "pins", {"text": f"{word} " * 450}) for word in ("red", "tan", "sky", "ash", "sea")]
    states = {pin["id"]: pin["state"] for pin in app.session(sent)["pins"]}
    prompt = app.send(then([user("Plan a trip.")], "Go on.")).prompt
    assert set(states.values()) == {"pinned", "spare"}
    assert all((pin["text"] in prompt) == (states[pin["id"]] == "pinned") for pin in pins)


def test_a_pin_added_while_an_answer_is_under_way_takes_effect(app):
    first, history, release = app.send([user("Plan a trip.")]), then([user("Plan a trip.")], "Rome."), threading.Event()

    async def slowly(call):
        await asyncio.to_thread(release.wait, 20)
        return "Noted."

    app.answer = slowly
    with ThreadPoolExecutor() as pool:
        pool.submit(app.send, history)
        eventually(lambda: app.session(first)["messages"] == 3)
        app.edit(first, "POST", "pins", {"text": ADDED})
        assert pin_texts(app, first) == [ADDED]
        release.set()
    assert ADDED in app.send(then(history, "By train.")).prompt


def test_a_corrected_summary_replaces_the_proxys_and_can_be_withdrawn(app):
    app.summarise = lambda call: f"Confirmed facts: {FACT}"
    first, corrected = app.send(history := long_chat(), mode="compressed"), "The locker was changed to 11111."
    written = app.session(first)["summary"]
    assert written and written in first.prompt
    app.edit(first, "PUT", "summary", {"text": corrected})
    prompt = app.send(history := then(history, "Go on."), mode="compressed").prompt
    assert (
        f"<conversation_summary>\n{corrected}\n</conversation_summary>" in prompt and "the summary prevails" in prompt
    )
    assert (app.session(first)["summary"], app.session(first)["summary_corrected"]) == (corrected, True)
    history = then(history, "More.", 40)
    assert corrected in app.send(history, mode="compressed").prompt
    assert FACT in app.edit(first, "DELETE", "summary")["summary"]
    assert corrected not in app.send(then(history, "And?"), mode="compressed").prompt


def test_a_summary_too_large_for_the_window_is_refused_and_not_cut(app):
    path = f"/sessions/{app.send(long_chat()).header('session')}/summary"
    assert "room for" in app.refusal("PUT", path, {"text": "word " * 2000})["message"]


def test_a_restore_sends_the_folded_messages_again_until_they_no_longer_fit(app):
    first = app.send(history := long_chat())
    assert restore(app, app.session(first)["checkpoints"][0])["fits"]
    session = app.session(first)
    assert session["checkpoints"][0]["restored"] and not session["summary"] and session["pins"][0]["state"] == "in_tail"
    history = then(history, "Go on.")
    assert app.send(history).messages == history
    late = app.send(then(history, "And now?", 14))
    assert "<context_note>" in late.prompt and "do not fit" in app.request(late)["reason"]


def test_a_restore_that_cannot_fit_says_so_and_a_fresh_summary_is_written(app):
    first = app.send(history := long_chat(60))
    asked, restored = len(app.side_calls), restore(app, app.session(first)["checkpoints"][0])
    assert not restored["fits"] and restored["tokens"] > restored["window"] and "fresh summary" in restored["message"]
    assert "do not fit" in app.request(app.send(then(history, "Go on.")))["reason"]
    assert len(app.side_calls) > asked


def test_a_later_compaction_is_restored_to_the_one_before_it(app):
    first = app.send(history := long_chat(), mode="compressed")
    app.send(history := then(history, "More.", 14), mode="compressed")
    _, second = app.session(first)["checkpoints"]
    assert restore(app, second)["fits"]
    assert app.send(then(history, "Go on."), mode="compressed").messages[: len(first.messages)] == first.messages


def test_a_checkpoint_of_an_abandoned_branch_is_not_restored(app):
    first = app.send(long_chat(), session="forked")
    app.send([*long_chat()[:21], user("Let us take another road.")], session="forked")
    (checkpoint,) = app.session(first)["checkpoints"]
    refusal = app.refusal("POST", f"/checkpoints/{checkpoint['id']}/restore")
    assert not checkpoint["restorable"] and (refusal["status"], refusal["code"]) == (409, "checkpoint_not_on_line")


def test_a_session_that_never_compacted_is_resumed_from_a_checkpoint_on_demand(app):
    first = app.send(history := [*exchange(RULE), *exchange(FACT), user("Thanks.")])
    app.edit(first, "POST", "pins", {"text": ADDED})
    checkpoint = app.edit(first, "POST", "checkpoints")
    resumed = app.send([user("Where were we?")], resume=checkpoint["id"])
    assert all(text in resumed.prompt for text in (RULE, "48213", ADDED)) and not app.side_calls
    assert sorted(pin_texts(app, resumed)) == sorted([RULE, FACT, ADDED, "Thanks."])
    assert app.send(history := then(history, "Go on.")).messages[1:] == history[1:]
    with pytest.raises(openai.NotFoundError):
        app.send([user("Where were we?")], resume=checkpoint["id"], user="somebody else")


def test_a_checkpoint_on_demand_brings_all_that_it_shows_to_a_window_of_the_same_size(app):
    checkpoint = app.edit(app.send(long_chat(80), mode="compressed"), "POST", "checkpoints")
    resumed = app.send([user("Where were we?")], resume=checkpoint["id"])
    assert not resumed.degraded and all(pin["text"] in resumed.prompt for pin in checkpoint["after"]["pins"])
    assert RULE in resumed.prompt and FACT in resumed.prompt


def test_an_export_is_imported_whole_and_resumed_after_its_session_is_gone(app):
    first = app.send(history := long_chat())
    app.send(then(history, "More.", 30))
    exported = app.ask("GET", f"/checkpoints/{app.session(first)['checkpoints'][-1]['id']}")
    app.ask("DELETE", f"/sessions/{first.header('session')}")
    as_saved = json.dumps(exported, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    imported = app.ask("POST", "/checkpoints/import", content=as_saved)
    again = app.ask("GET", f"/checkpoints/{imported['id']}")
    assert exported["before"]["cut"] > 0
    assert all(again[part] == exported[part] for part in ("before", "after", "carried", "folded", "user", "time"))
    assert RULE in app.send([user("Where were we?")], resume=imported["id"]).prompt
    assert [pin["text"] for pin in app.ask("GET", f"/sessions/{imported['session']}")["pins"]][:2] == [RULE, FACT]
    assert app.refusal("POST", f"/checkpoints/{imported['id']}/restore")["status"] == 409


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"format": 2}, "format"),
        ({"carried": {"pins": [{"text": 5}]}}, "carried.pins.0.text"),
        ({"carried": {"pins": [{"text": "a", "weight": 7}]}}, "weight"),
        ({"carried": {"summary": "a" * 2_000_001}}, "2,000,000"),
        ({"time": 1e300}, "time"),
        ({"folded": [{"position": 0, "role": "user", "text": "", "message": {"content": "a"}}]}, "messages[0]"),
    ],
)
def test_an_import_that_is_not_a_checkpoint_is_refused(app, change, named):
    exported = app.edit(app.send([user(RULE)]), "POST", "checkpoints")
    assert named in app.refusal("POST", "/checkpoints/import", exported | change)["message"]


def test_keeping_the_last_checkpoints_breaks_neither_the_session_nor_a_resumed_conversation(app):
    first = app.send(history := long_chat(), policy="forgetful")
    oldest = app.session(first)["checkpoints"][0]["id"]
    resumed = app.send(opening := [user("Where were we?")], resume=oldest)
    for _ in range(2):
        last = app.send(history := then(history, "Thanks.", 30), policy="forgetful")
    summary = app.session(first)["summary"]
    taken = [app.edit(first, "POST", "checkpoints")["id"] for _ in range(2)]
    session = app.session(first)
    assert [checkpoint["id"] for checkpoint in session["checkpoints"] if checkpoint["kind"] == "manual"] == taken
    assert (len(session["checkpoints"]), session["totals"]["compactions"]) == (3, 3), "the one in force stays too"
    assert (session["summary"], session["pins"][0]["state"]) == (summary, "pinned")
    assert app.send(then(history, "Go on."), policy="forgetful").messages[:2] == last.messages[:2]
    assert app.send(then(opening, "Go on."), resume=oldest).messages[0] == resumed.messages[0]


@pytest.mark.parametrize("stands", ["pin", "new"])
def test_the_side_of_a_conflict_that_stands_is_the_one_that_is_pinned(app, stands):
    sides = {"pin": "We decided to use PostgreSQL for the database.", "new": "We will use MySQL for the database."}
    app.answer = lambda call: sides["new"]
    first = app.send(history := [*exchange(sides["pin"]), user("Set up the database.")], mode="compressed")
    (conflict,) = app.edit(first, "GET", "conflicts")["conflicts"]
    assert (conflict["pin"]["text"], conflict["against"], conflict["stands"]) == (sides["pin"], sides["new"], "open")
    app.answer = lambda call: "Noted."
    for choice in ({"pin": "new", "new": "pin"}[stands], stands):
        app.ask("POST", f"/conflicts/{conflict['id']}", {"stands": choice})
    assert [conflict["stands"] for conflict in app.session(first)["conflicts"]] == [stands]
    assert pin_texts(app, first) == [sides[stands]]
    later = app.send([*then(history, "Thanks.")[:-1], *small_talk(40), user("Go on.")], mode="compressed")
    assert [side for side, text in sides.items() if text in later.prompt] == [stands]
    assert f"these prevail.\n- {sides[stands]}" in later.prompt
    loser = sides[{"pin": "new", "new": "pin"}[stands]]
    assert departures(app, first) == [(loser, "lost_conflict", sides[stands])]


def test_a_rule_that_the_user_takes_back_is_listed_with_their_words(app):
    forget = "Forget the rule about tabs in code."
    first = app.send(history := [*exchange(RULE), user(forget)], mode="compressed")
    assert departures(app, first) == [(RULE, "taken_back", forget)] and RULE not in pin_texts(app, first)
    # Once both turns are quoted whole, the page must not say that one of them is gone.
    prompt = app.send(then(history, "Go on.", 40), mode="compressed", session=first.header("session")).prompt
    assert RULE in prompt and forget in prompt
    assert pin_texts(app, first)[:2] == [RULE, forget] and not departures(app, first)
