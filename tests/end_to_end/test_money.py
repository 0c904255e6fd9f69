"""What the proxy says was spent, and would have been spent without it, against the provider's own books."""

import itertools
from contextlib import suppress

import openai
import pytest

from tests.support.billing import FAMILIES, REPLY, SUMMARY, WINDOW, Account, converse, no_proxy, priced_proxy, unmetered
from tests.support.conversations import small_talk, user
from tests.support.loopback import HalfStream, Raw, eventually, refusal

TURNS = 22
MARKED = {"cache_control": {"type": "ephemeral"}}


def near(books):
    return pytest.approx(books, rel=0.05)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with priced_proxy(tmp_path_factory.mktemp("money"), polite={"fallback_reply": "Try later."}) as running:
        yield running


@pytest.fixture(params=FAMILIES)
def account(running, request):
    return Account(running[0], running[1][request.param], request.param)


@pytest.fixture
def chat(running):
    return Account(running[0], running[1]["chat"], "chat")


def codes(totals):
    return {caveat["code"]: caveat["count"] for caveat in totals["caveats"]}


def agrees_with_the_books(account, hold, prepare=lambda account: None):
    """`hold` holds a conversation on an account, and returns what it heard last."""
    prepare(account)
    heard = hold(account)
    with no_proxy(account.format_name) as direct:
        prepare(direct)
        hold(direct)
    # A summary may still be being written ahead.
    eventually(lambda: account.totals(heard)["side_calls"] == sum(not account.is_clients(c) for c in account.billed))
    totals = account.totals(heard)
    assert totals["compactions"] and totals["side_calls"]
    assert (totals["cost"], totals["prompt_tokens"]) == (near(account.cost), near(account.prompt_tokens))
    assert totals["cost_without_proxy"] == near(direct.cost)
    assert totals["prompt_tokens_without_proxy"] == near(direct.prompt_tokens)
    return totals


def plain(account, **options):
    fields = MARKED if account.format_name == "messages" else {}
    return converse(account.talk(**{"fields": fields} | options), TURNS)


def test_both_bills_agree_with_a_provider_that_counts_more_tokens_than_we_do(account):
    totals = agrees_with_the_books(account, plain, lambda account: setattr(account.server, "ratio", 1.13))
    assert not totals["estimated"]
    assert codes(totals).keys() == {"list_prices", "beyond_window"}


def test_a_provider_with_no_cache_gives_none_to_either_bill(account):
    agrees_with_the_books(account, lambda account: plain(account, stream=True), Account.lose_cache)


def test_a_client_that_sets_no_markers_would_have_had_no_cache(running):
    account = Account(running[0], running[1]["messages"], "messages")
    totals = agrees_with_the_books(account, lambda account: plain(account, fields={}))
    assert totals["cost_share"] < 0.5


def test_writes_that_are_kept_for_an_hour_cost_more_on_both_bills(running):
    def prepare(account):
        def whole(call, message):
            reply = type(account.server).whole(account.server, call, message)
            reply["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": call.written_tokens}
            return reply

        account.hourly, account.server.whole = True, whole

    account = Account(running[0], running[1]["messages"], "messages")
    hourly = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    try:
        agrees_with_the_books(account, lambda account: plain(account, fields=hourly), prepare)
    finally:
        del account.server.whole


def test_a_clock_at_the_start_of_the_system_text_spoils_both_caches(account):
    def hold(account):
        talk = account.talk(fields=MARKED if account.format_name == "messages" else {})
        system = talk.system
        for minute, message in enumerate(small_talk(TURNS, seed=7)[::2]):
            talk.system = f"It is minute {minute}. {system}"
            heard = talk.say(message["content"])
        return heard

    agrees_with_the_books(account, hold)


def test_a_stream_is_asked_for_its_usage_only_once_it_is_rewritten_and_the_client_gets_none(chat):
    totals = agrees_with_the_books(chat, lambda account: converse(unmetered(account), TURNS))
    calls = list(filter(chat.is_clients, chat.billed))
    untouched = [call for call in calls if len(call.messages) == 2 * (calls.index(call) + 1)]
    assert [call for call in calls if "stream_options" not in call.body] == untouched
    assert totals["estimated"] and 0 < codes(totals)["estimated_requests"] == len(untouched) < TURNS


def test_a_server_that_refuses_the_question_is_asked_once_and_its_bill_is_estimated(chat):
    def answer(call):
        call.fault = "stream_options" in call.body and "unknown field"
        return Raw(422, {"detail": "Extra inputs are not permitted"}) if call.fault else REPLY

    chat.answer = answer
    totals = agrees_with_the_books(chat, lambda account: converse(unmetered(account), TURNS))
    assert chat.server.faults == ["unknown field"]
    assert codes(totals)["estimated_requests"] == TURNS


def test_failed_requests_are_on_neither_bill(account):
    def hold(account):
        numbers = itertools.count()

        def answer(call):
            call.fault = next(numbers) % 3 == 2 and "busy"
            return refusal(503, "Busy.") if call.fault else REPLY

        account.answer = answer
        talk = account.talk(fields=MARKED if account.format_name == "messages" else {})
        talk.client = talk.client.with_options(max_retries=1)
        talk.client._calculate_retry_timeout = lambda *_, **__: 0
        return converse(talk, TURNS)

    totals = agrees_with_the_books(account, hold, Account.lose_cache)
    assert codes(totals)["failed_requests"] == len(account.server.faults) == totals["requests"] - TURNS


def test_a_fixed_reply_is_free_and_an_answer_that_broke_off_is_not(chat):
    chat.answer = lambda call: refusal(503, "Busy.")
    talk = chat.talk(policy="polite", session="broken")
    heard = talk.say("Hello?")
    assert (heard.text, chat.totals(heard)["prompt_tokens"], chat.totals(heard)["cost"]) == ("Try later.", 0, None)

    chat.answer, talk.stream = lambda call: HalfStream(after=6), True
    with suppress(openai.APIError):
        talk.say("Are you there?")
    totals = chat.totals(heard)
    assert totals["prompt_tokens"] == near(chat.server.calls[-1].tokens) and totals["cost"] > 0
    assert codes(totals).items() >= {"failed_requests": 1, "estimated_requests": 1}.items()


def test_a_client_that_compacts_itself_is_compared_with_its_own_shorter_history(chat):
    talk = chat.talk()
    talk.headers["User-Agent"] = "codex_exec/0.177.3"
    totals = chat.totals(converse(talk, 40))
    assert codes(totals)["client_compacts"] > 10 and not totals["rescued"]
    assert totals["prompt_tokens_without_proxy"] < 42 * 0.92 * WINDOW < totals["tokens_before"]


def test_a_model_with_no_price_is_counted_apart_and_not_as_free(chat):
    talk = chat.talk(session="mixed")
    talk.say("Hello.")
    priced = chat.cost
    talk.model = f"unlisted-{chat.person}"
    totals = chat.totals(talk.recall(small_talk(30)).say("And now?"))
    assert (totals["cost"], totals["saved"]) == (near(priced), 0)
    assert codes(totals).items() >= {"list_prices": 1, "unpriced_requests": 1}.items()
    assert codes(totals)["unpriced_side_calls"] == totals["side_calls"] > 0
    assert totals["prompt_tokens"] == near(chat.prompt_tokens)


def test_a_summary_whose_usage_is_not_reported_is_estimated(chat):
    bare = {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": SUMMARY}}]}
    chat.server.script = lambda call: REPLY if chat.is_clients(call) else Raw(200, bare)
    totals = chat.totals(chat.talk().recall(small_talk(30)).say("And now?"))
    assert totals["cost"] == near(chat.cost)
    assert codes(totals)["estimated_side_calls"] == totals["side_calls"] > 0


def test_a_history_that_the_proxy_puts_back_is_not_on_the_bill_without_it(chat):
    talk = chat.talk(policy="memory", session="trimmed", system=None)
    chat.is_clients = lambda call: True
    for message in small_talk(6)[::2]:
        talk.history = []
        talk.headers["X-Context-History"] = "stored"
        heard = talk.say(message["content"])
    assert chat.server.calls[-1].messages[0] == user(small_talk(1)[0]["content"])
    totals = chat.totals(heard)
    assert totals["prompt_tokens_without_proxy"] < 120 and totals["saved"] < 0
