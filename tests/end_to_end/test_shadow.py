"""Mode `shadow`: nothing changes for the client or the model, and the record says what the policy would have done."""

import json
import sqlite3
from contextlib import closing

import anthropic
import openai
import pytest

from tests.support.billing import FAMILIES, REPLY, WINDOW, Account, converse, priced_proxy
from tests.support.conversations import exchange, small_talk, user
from tests.support.loopback import Raw, Reset, eventually, refusal

TURNS = 24
MARKED = {"cache_control": {"type": "ephemeral"}}
PATHS = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}
TICKET = "Your ticket is QX-58213."
EXTRACTIVE = {"summary": {"writer": "extractive"}}
PAID = {"recall": {"embedder": "unlisted-embedder"}, "conflicts": {"check": "model"}}
POLICIES = {
    "quoting": EXTRACTIVE,
    "watching": {"mode": "shadow", "shadow": {"mode": "retrieval"}},
    "costly": PAID,
    "paying": PAID | {"shadow": {"calls_models": True}},
    "strict": {"mode": "full", "full": {"on_overflow": "error"}},
    "forgetful": {
        "mode": "compressed",
        "summary": {"writer": "extractive", "max_tokens": 1},
        "budget": {"constraints": "1%"},
    },
    "thrifty": {"window": "128k", "max_context": 4096},
    "locked": {"allow_mode_header": False},
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with priced_proxy(tmp_path_factory.mktemp("shadow"), **POLICIES) as running:
        yield running


def account_for(running, format_name, window=None):
    """By default the model takes more than the window that the proxy was given."""
    account = Account(running[0], running[1][format_name], format_name)
    account.server.window = window
    return account


@pytest.fixture(params=FAMILIES)
def account(running, request):
    return account_for(running, request.param)


@pytest.fixture
def chat(running):
    return account_for(running, "chat")


def shadowed(account, **options):
    fields = MARKED if account.format_name == "messages" else {}
    return account.talk(**{"mode": "shadow", "session": "s", "fields": fields} | options)


def rows(account, heard):
    return account.proxy.admin.get(f"/sessions/{heard.header('session')}/requests").json()["requests"]


def detail(account, heard):
    return account.proxy.admin.get(f"/requests/{heard.header('request')}").json()


def post(account, messages, stream=False, **context):
    """With spacing and a key order that no encoder of ours would write."""
    name = account.format_name
    body = {"stream": stream, "input" if name == "responses" else "messages": messages, "model": account.model}
    raw = json.dumps(body | ({"max_tokens": 100} if name == "messages" else {}), indent=3).encode()
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01", "x-context-user": account.person}
    headers |= {f"x-context-{key}": value for key, value in {"mode": "shadow", "session": "s", **context}.items()}
    return raw, account.proxy.http.post(f"/v1/{PATHS[name]}", content=raw, headers=headers)


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_that_overflows_goes_byte_for_byte_and_counts_as_rescued(account, stream):
    account.server.window = WINDOW // 2
    raw, response = post(account, [*small_talk(30), user("And now?")], stream)
    assert [call.raw for call in account.server.calls] == [raw]
    assert (response.status_code, response.headers["x-context-mode"]) == (400, "shadow")
    record = account.proxy.admin.get(f"/requests/{response.headers['x-context-request']}").json()
    assert record["shadow"]["rescued"] and record["shadow"]["tokens"] < WINDOW // 2 < record["tokens_after"]
    totals = account.proxy.admin.get(f"/sessions/{record['session']}").json()["totals"]
    assert (totals["shadow"]["too_long"], totals["shadow"]["rescued"]) == (1, 1)
    assert totals["shadow"]["cost_with_policy"] == pytest.approx(totals["shadow"]["rescued_cost"])
    assert totals["shadow"]["cost_as_sent"] > 0 and totals["cost"] is None


def test_a_prompt_that_a_local_server_silently_cut_counts_as_rescued(chat):
    message = {"role": "assistant", "content": "Noted."}
    usage = {"prompt_tokens": 2048, "completion_tokens": 2}
    chat.answer = lambda call: Raw(200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
    heard = shadowed(chat, model=f"unlisted-{chat.person}").recall(small_talk(40)).say("And now?")
    trial = detail(chat, heard)["shadow"]
    assert trial["rescued"] and trial["tokens"] < 2048


def test_the_trial_foretells_the_prompts_and_the_bill_of_the_real_mode(running, account):
    tried = converse(shadowed(account, policy="quoting", stream=True), TURNS)
    totals, foretold = account.totals(tried), [row["shadow"] for row in rows(account, tried)]
    assert len(account.server.calls) == TURNS
    assert (totals["cost"], totals["saved"]) == (pytest.approx(account.cost, rel=0.05), 0)
    assert (totals["compactions"], totals["tokens_after"]) == (0, totals["tokens_before"])

    real = account_for(running, account.format_name)
    sent = rows(real, converse(shadowed(real, policy="quoting", mode="hybrid"), TURNS))
    assert [(row["compacted"], row["tokens"]) for row in foretold] == [
        (r["compacted"], r["tokens_after"]) for r in sent
    ]
    assert totals["shadow"]["compactions"] > 1
    assert totals["shadow"]["cost_with_policy"] == pytest.approx(real.cost, rel=0.05)
    assert totals["shadow"]["tokens_with_policy"] == pytest.approx(real.prompt_tokens, rel=0.05)


def test_with_no_overflow_the_trial_foretells_the_saving_summaries_included(running, chat):
    tried = converse(shadowed(chat, policy="thrifty"), 60)
    eventually(lambda: chat.totals(tried)["requests"] == 60, seconds=60)
    foretold = chat.totals(tried)["shadow"]
    live = account_for(running, "chat")
    real = live.totals(converse(shadowed(live, policy="thrifty", mode="hybrid"), 60))
    assert real["side_calls"] and not real["rescued"]
    assert foretold["saved"] == pytest.approx(real["saved"], rel=0.15)


def test_a_requests_record_shows_what_the_model_saw_apart_from_what_it_would_have(chat):
    talk = shadowed(chat).recall(small_talk(40))
    record = detail(chat, talk.say("And now?"))
    assert [said["message"] for said in record["seen"]] == chat.server.calls[-1].messages
    assert {said["fate"] for said in record["sent"]} == {"kept"}
    assert (record["mode"], record["route"], record["compacted"]) == ("shadow", "full", False)
    assert len(record["shadow_seen"]) < len(record["seen"]) / 2 and record["shadow"]["compacted"]
    session = chat.proxy.admin.get(f"/sessions/{record['session']}").json()
    assert (session["mode"], session["summary"], session["checkpoints"]) == ("shadow", "", [])


def test_nothing_is_paid_for_unless_the_policy_allows_it(chat):
    proxy, server = chat.proxy, chat.server
    document = {"name": "returns.md", "text": "Tea can be returned within 21 days.", "embedder": "unlisted-embedder"}
    assert proxy.admin.post("/knowledge/default/documents", json=document).status_code == 200
    history = [*exchange("Never use tabs."), *small_talk(40)]
    try:
        server.embedded.clear()
        unpaid = shadowed(chat, policy="costly").recall(history).say("Can tea be returned?")
        record, totals = detail(chat, unpaid), chat.totals(unpaid)
        assert (len(server.calls), server.embedded, totals["side_calls"]) == (1, [], 0)
        assert "within 21 days" in json.dumps(record["shadow_seen"]) and not record["shadow"]["fallbacks"]
        assert any("that the policy would have made" in note for note in totals["shadow"]["notes"])

        history[0] = user("Never use spaces.")
        paid = shadowed(chat, policy="paying", session="paid").recall(history).say("Can tea be returned?")
        eventually(lambda: chat.totals(paid)["side_calls"])
        bill = chat.totals(paid)
        assert server.embedded and bill["saved"] == pytest.approx(-bill["side_cost"])
        # The estimate takes each summary to be of a typical length, and these are short.
        assert bill["shadow"]["cost_with_policy"] < totals["shadow"]["cost_with_policy"]
        assert totals["shadow"]["tokens_with_policy"] == pytest.approx(bill["shadow"]["tokens_with_policy"], rel=0.15)
    finally:
        proxy.admin.delete("/knowledge/default/documents/returns.md")


@pytest.mark.parametrize("session", ["s", ""])
def test_the_real_mode_finds_nothing_that_a_trial_left(running, session):
    def real_prompt(after_trials):
        account = account_for(running, "chat")
        talk = shadowed(account, policy="quoting", session=session).recall(small_talk(15))
        for text in ("One.", "Two.", "Three."):
            talk.say(text) if after_trials else talk.recall(exchange(text, REPLY))
            talk.recall(small_talk(4, seed=len(text)))
        account.proxy.admin.get("/sessions")
        del talk.headers["X-Context-mode"]
        heard = talk.say("Four.")
        return account.server.calls[-1].text, [row["compacted"] for row in rows(account, heard)]

    assert real_prompt(after_trials=True) == real_prompt(after_trials=False)


def test_a_rule_that_is_stated_in_shadow_is_not_promoted(chat):
    for project in ("one", "two", "three"):
        shadowed(chat, project=project, session=project).say("Always answer in British English.")
    assert chat.proxy.admin.get(f"/users/{chat.person}/rules").json() == {"rules": []}


def test_a_reply_that_used_what_would_have_been_folded_is_shown_with_its_source(account):
    history = [*small_talk(2), *exchange("My parcel is late.", TICKET), *small_talk(40, seed=3)]
    talk = shadowed(account, policy="forgetful").recall(history)
    account.answer = lambda call: "You are welcome."
    assert detail(account, talk.say("Thanks."))["shadow"]["lost"] == []
    account.answer = lambda call: "I have closed QX-58213."
    heard = talk.say("Please close it.")
    assert detail(account, heard)["shadow"]["lost"] == [{"text": "QX-58213", "position": 5, "source": TICKET}]
    shadow = account.totals(heard)["shadow"]
    assert (shadow["checked"], shadow["may_have_lost"]) == (2, 1)
    assert account.proxy.admin.get("/stats").json()["may_have_lost"][0]["request"] == heard.header("request")


def test_what_the_policy_would_have_refused_is_answered_and_reported(chat):
    too_long = shadowed(chat, policy="strict").recall(small_talk(40)).say("And now?")
    assert too_long.text == REPLY and "watermark" in detail(chat, too_long)["shadow"]["refusal"]
    unknown = shadowed(chat, resume="gone:1").say("Hello.")
    assert unknown.text == REPLY and "no checkpoint" in detail(chat, unknown)["shadow"]["refusal"]
    totals = chat.totals(unknown)
    assert (totals["shadow"]["refused"], totals["shadow"]["saved"]) == (2, None)
    assert totals["cost"] == pytest.approx(chat.cost, rel=0.05)


@pytest.mark.parametrize("fault", [refusal(429, "Slow down."), Reset()])
def test_another_failure_is_passed_on_and_is_no_rescue(account, fault):
    account.answer = lambda call: fault
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
        shadowed(account).recall(small_talk(40)).say("And now?")
    (session,) = account.proxy.admin.get("/sessions", params={"user": account.person}).json()["sessions"]
    shadow = session["totals"]["shadow"]
    assert (len(account.server.calls), shadow["requests"], shadow["rescued"], shadow["saved"]) == (1, 1, 0, None)


def test_a_trimmed_history_is_put_back_only_in_the_trial(chat):
    talk = shadowed(chat, policy="memory")
    talk.say("My name is Ann.")
    detail(chat, talk.say("I row."))
    talk.history = talk.history[2:]
    record = detail(chat, talk.say("Who am I?"))
    assert [said["message"] for said in record["seen"]] == chat.server.calls[-1].messages
    assert "Ann" not in json.dumps(record["seen"]) and "Ann" in json.dumps(record["shadow_seen"])


def test_a_request_is_answered_while_the_store_is_locked(chat):
    talk = shadowed(chat).recall(small_talk(40))
    database = chat.proxy.data_dir / "state.sqlite3"
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        heard = talk.say("And now?")
    assert (heard.text, heard.header("degraded")) == (REPLY, None)


def test_a_policy_or_a_flag_turns_it_on_and_an_unnamed_conversation_stays_one_session(chat, tmp_path):
    talk = chat.talk(policy="watching").recall(small_talk(40))
    assert [talk.say(text).header("mode") for text in ("One.", "Two.")] == ["shadow"] * 2
    (session,) = chat.proxy.admin.get("/sessions", params={"user": chat.person}).json()["sessions"]
    listed = chat.proxy.admin.get(f"/sessions/{session['id']}/requests").json()["requests"]
    assert [row["shadow"]["mode"] for row in listed] == ["retrieval"] * 2
    with pytest.raises(openai.PermissionDeniedError):
        shadowed(chat, policy="locked").say("Hello.")

    with priced_proxy(tmp_path, "--shadow") as flagged:
        account = account_for(flagged, "messages")
        history = [*small_talk(50), user("And now?")]
        raw, response = post(account, history, mode="compressed")
        assert (account.server.calls[-1].raw, response.headers["x-context-mode"]) == (raw, "shadow")
        counted = account.proxy.anthropic.messages.count_tokens(model=account.model, messages=history)
        assert counted.input_tokens == account.server.calls[-1].tokens
        assert "the policy would have:\n    changed 1 of 1 request" in account.proxy.command("stats").stdout


def test_deleting_a_person_deletes_their_trials(chat):
    heard = shadowed(chat).recall(small_talk(40)).say("And now?")
    assert chat.proxy.admin.delete(f"/users/{chat.person}").json()["sessions"] == 1
    assert chat.proxy.admin.get(f"/requests/{heard.header('request')}").status_code == 404
