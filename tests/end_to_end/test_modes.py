from itertools import pairwise

import openai
import pytest

from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, user

RULE = "Never suggest anything that needs a car."
FACT = "The ferry to Skarvik leaves from pier 17."
HISTORY = [SYSTEM, *small_talk(2), *exchange(RULE), *exchange(FACT), *small_talk(70, seed=1)]
QUESTION = user("Which pier does the Skarvik ferry leave from?")


def compactions(sent):
    return [turn for turn, (a, b) in enumerate(pairwise(sent), 1) if a.messages[1] != b.messages[1]]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", ["full", "compressed", "retrieval", "hybrid"])
def test_every_mode_fits_a_long_history_with_its_rule_and_last_messages(app, mode, stream):
    sent = app.send([*HISTORY, QUESTION], mode=mode, stream=stream)
    assert (sent.text, len(sent.attempts), app.model.faults) == ("Noted.", 1, [])
    assert RULE in sent.prompt
    assert "left out" in sent.prompt
    assert sent.messages[-4:-1] == HISTORY[-3:]
    assert sent.messages[-1]["content"].endswith(QUESTION["content"])


def test_compressed_mode_summarises_and_never_recalls(app):
    app.summarise = lambda call: "Goal: plan a ferry trip along the coast"
    sent = app.send([*HISTORY, QUESTION], mode="compressed")
    assert "plan a ferry trip along the coast" in sent.messages[1]["content"]
    assert (sent.messages[-1], sent.header("route")) == (QUESTION, "compressed")


def test_retrieval_mode_recalls_and_never_calls_a_model_to_summarise(app):
    history = [SYSTEM, *exchange("Any news of the harbour?", FACT), *small_talk(70, seed=1)]
    sent = app.converse([*history, QUESTION], mode="retrieval")[-1]
    assert FACT in sent.messages[-1]["content"]
    assert "<conversation_summary>" not in sent.prompt
    assert (sent.header("route"), app.side_calls) == ("retrieval", [])


def test_hybrid_mode_routes_each_turn(app):
    history = [SYSTEM, *exchange("Where does the swallow nest?", "Under the eaves of the boathouse."), *HISTORY[1:]]
    asked = user("Where did you say the swallow nests?")
    questions = [[SYSTEM, asked], [*history, user("Write a limerick about a walrus.")], [*history, asked]]
    assert [app.send(messages).header("route") for messages in questions] == ["full", "compressed", "retrieval"]


def test_off_mode_forwards_even_what_overflows_and_stores_nothing(app):
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        app.send([*HISTORY, QUESTION], mode="off")
    assert [call.messages for call in app.calls] == [[*HISTORY, QUESTION]]
    assert app.send([QUESTION], mode="off").header("session") is None
    assert app.person not in app.proxy.admin.get("/sessions").text


def test_full_mode_keeps_everything_up_to_its_watermark(app):
    past_the_threshold = [SYSTEM, *small_talk(33), QUESTION]
    assert app.send(past_the_threshold, mode="full").messages == past_the_threshold
    assert app.send(past_the_threshold, mode="hybrid").messages != past_the_threshold


def test_full_mode_can_refuse_past_its_watermark(app):
    with pytest.raises(openai.BadRequestError, match="watermark") as raised:
        app.send([*HISTORY, QUESTION], mode="full", policy="strict")
    assert (raised.value.code, app.calls) == ("context_length_exceeded", [])


def test_compactions_are_rare_and_the_cache_holds_between_them(app):
    sent = app.converse([SYSTEM, *small_talk(100)], mode="compressed")
    turns = compactions(sent)
    assert len(turns) >= 3
    assert min(later - earlier for earlier, later in pairwise(turns)) >= 10
    assert sum(turn.call.cached_tokens for turn in sent) > 0.85 * sum(turn.call.tokens for turn in sent)


def test_a_high_risk_turn_stays_whole_as_long_as_it_fits(app):
    refund = user("Please confirm the refund of $240 under the contract.")
    assert app.send([SYSTEM, *small_talk(36), refund]).header("route") == "full"
    assert app.send([SYSTEM, *small_talk(36), user("Go on.")]).header("route") != "full"
    assert app.send([SYSTEM, *small_talk(60), refund]).header("route") != "full"


def test_a_policy_can_compact_on_a_count_of_turns(app):
    assert compactions(app.converse([SYSTEM, *small_talk(15)], policy="counted", mode="compressed")) == [6, 12]


def test_a_policy_can_cap_the_context_below_the_window(app):
    assert max(sent.call.tokens for sent in app.converse([SYSTEM, *small_talk(35)], policy="frugal")) <= 2000


def test_a_policys_rules_join_the_one_system_message(app):
    (system, question), (added, _) = (app.send(m, policy="house").messages for m in ([SYSTEM, QUESTION], [QUESTION]))
    assert system["content"].startswith(SYSTEM["content"])
    assert system["content"].endswith("Answer in French.")
    assert (question, added["role"]) == (QUESTION, "system")


def test_a_policy_is_chosen_by_header_then_by_model_pattern(app):
    assert app.send([QUESTION], body={"model": "Tiny-1b"}).header("mode") == "retrieval"
    assert app.send([QUESTION], body={"model": "tiny-1b"}, policy="Locked").header("mode") == "compressed"


def test_a_policy_can_forbid_the_mode_header(app):
    with pytest.raises(openai.PermissionDeniedError, match="fixes the mode"):
        app.send([QUESTION], policy="locked", mode="off")


def test_a_pinned_sentence_that_is_taken_back_leaves_the_head_at_once(app):
    history = [*HISTORY, *small_talk(70, seed=2)]
    assert RULE in app.send([*history, user("Go on.")]).messages[1]["content"]
    later = [*history, *exchange("Go on."), user("Forget the rule about not needing a car, I have bought one.")]
    assert RULE not in app.send(later).messages[1]["content"]


def test_a_folded_system_message_stays_in_force(app):
    app.model.strict = False
    reminder = {"role": "system", "content": "From here on, prices are in euros."}
    sent = app.send([SYSTEM, *small_talk(2), reminder, *small_talk(60), QUESTION])
    assert [message["role"] for message in sent.messages].count("system") == 1
    assert sent.messages[0]["content"] == f"{SYSTEM['content']}\n\n{reminder['content']}"


def test_a_trailing_prefill_stays_last(app):
    sent = app.send([*HISTORY, QUESTION, assistant("The pier is")])
    assert sent.messages[-1] == assistant("The pier is")
    assert FACT in sent.prompt


def test_a_remote_embedder_is_called_with_the_callers_key(app):
    app.model.embedded.clear()
    sent = app.send([*HISTORY, QUESTION], policy="remote", mode="retrieval")
    assert (FACT in sent.prompt, sent.degraded) == (True, set())
    assert {call.headers["authorization"] for call in app.model.embedded} == {"Bearer sk-caller"}
