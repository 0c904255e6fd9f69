"""Memory across conversations, through one proxy."""

import time
import uuid

import pytest

from tests.support.app import write_policies
from tests.support.conversations import assistant, exchange, small_talk, tool_round, user
from tests.support.loopback import eventually, refusal
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.remembering import ALLERGY, LOCKER, SNACK, WHICH_LOCKER, Regular, memories_in
from tests.support.servers import is_on_disk
from tests.support.talks import TALKS

WINDOW = 4096
TOOLS = {"tools": [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]}
POLICIES = {
    "brief-memory": {"extends": "memory", "memory": {"retention": "2s"}},
    "brief-sessions": {"extends": "memory", "retention": "1s"},
    "as-it-comes": {"extends": "memory", "memory": {"whole_history": False}},
    "remote": {"extends": "memory", "memory": {"embedder": "embedding-model"}},
    "polite": {"extends": "memory", "fallback_reply": "Please try again later."},
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    flags = ["--window", WINDOW, "--policies", write_policies(folder / "policies", **POLICIES)]
    with ScriptedModel(WINDOW) as model, Proxy(folder, "--upstream", model.url, *flags) as proxy:
        yield proxy, model


@pytest.fixture
def ann(running):
    running[1].calls.clear()
    return Regular(*running)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    ("told_in", "asked_in"), [("chat", "messages"), ("messages", "responses"), ("responses", "chat")]
)
def test_what_is_said_in_one_format_is_recalled_in_another_with_its_reply_and_date(ann, told_in, asked_in, stream):
    def talk(format_name):
        return TALKS[format_name](ann.proxy, stream=stream, policy="memory", user=ann.person)

    ann.model.script = lambda call: "Lockers at the rowing club open with the brass key."
    talk(told_in).say(LOCKER)
    eventually(ann.texts)
    heard = talk(asked_in).say(WHICH_LOCKER)
    today = time.strftime("%Y-%m-%d", time.gmtime())
    quoted = (
        f"[Conversation of {today}]\nuser: {LOCKER}\nassistant: Lockers at the rowing club open with the brass key."
    )
    assert quoted in memories_in(ann.model.calls[-1].text)
    assert heard.header("route") == "retrieval"


def test_nothing_is_remembered_without_the_policy_or_without_a_person(ann):
    ann.say(LOCKER, policy="default")
    ann.say(LOCKER, user="")
    assert ann.texts() == []
    assert not ann.recalls(WHICH_LOCKER, user="")
    ann.say(LOCKER)
    assert not ann.recalls(WHICH_LOCKER, policy="default")


def test_a_preference_comes_along_from_the_first_time_it_was_said(ann):
    ann.say(f"Which trains run from Ghent to Lille on Sundays? {ALLERGY}")
    ann.say("From now on, keep your answers short.")
    recalled = ann.recalls(SNACK)
    assert ALLERGY in recalled and "keep your answers short" in recalled


@pytest.mark.parametrize(
    ("earlier", "later", "question"),
    [
        ("I'm vegetarian.", "I eat meat again.", "Which vegetarian dish should I order?"),
        ("The kitchen budget is 4,000 euros.", "We raised the budget to 6,500.", "What was my kitchen budget?"),
        ("Never use emojis in your replies.", "Actually, emojis are fine.", "Write a birthday card for Ida."),
    ],
)
def test_a_later_statement_is_shown_after_what_it_ends(ann, earlier, later, question):
    for said in (earlier, "How do tides work?", later):
        ann.say(said)
    recalled = ann.recalls(question)
    assert recalled.index(earlier) < recalled.index(later)


@pytest.mark.parametrize(
    "said", ["Thanks, bye!", "Good morning", "What is the capital of Peru?", "Explain TCP slow start."]
)
def test_small_talk_and_unrelated_questions_go_as_they_came(ann, said):
    for earlier in (ALLERGY, LOCKER, "I live in Ghent."):
        ann.say(earlier)
    assert ann.say(said).messages == [user(said)]


def test_a_short_answer_to_the_assistant_still_brings_the_preference(ann):
    ann.say(ALLERGY)
    ann.say(SNACK, "Warm or cold?")
    assert ALLERGY in ann.recalls([*exchange(SNACK, "Warm or cold?"), user("Cold.")])


def test_each_request_repeats_the_last_up_to_its_question(ann):
    ann.say(LOCKER)
    history = [*small_talk(3), user(WHICH_LOCKER)]
    first = ann.say(history)
    second = ann.say([*history, assistant("Noted."), user("Which club is my locker at?")])
    assert memories_in(first.messages[-1]["content"]) and memories_in(second.messages[-1]["content"])
    assert second.messages[:-1] == [*history, assistant("Noted.")]


def test_a_block_stays_as_it_is_through_a_tool_loop_until_one_of_its_memories_is_removed(ann):
    ann.say(LOCKER)
    history = [user(WHICH_LOCKER)]
    first = ann.say(history, body=TOOLS)
    ann.say("The rowing club gave me a second locker, number 12.")
    history += tool_round("no such file")
    assert ann.say(history, body=TOOLS).messages[0] == first.messages[0]
    assert "7741" in first.prompt
    ann.operate("DELETE", f"/memories/{ann.found('7741')[0]['id']}")
    assert "7741" not in ann.say([*history, *tool_round("still none")], body=TOOLS).prompt


def test_the_same_opening_with_tools_gets_what_memory_holds_now(ann):
    ann.say(LOCKER)
    ann.say(WHICH_LOCKER, body=TOOLS)
    ann.say("My locker at the rowing club is now number 12.")
    assert "number 12" in ann.recalls(WHICH_LOCKER, body=TOOLS)


@pytest.mark.parametrize("named", [False, True], ids=["unnamed", "named"])
def test_an_abandoned_branch_is_hidden_and_not_erased(ann, named):
    session = {"session": "trip"} if named else {}
    ann.say("Plan a trip.", "To Bergen?", **session)
    opening = exchange("Plan a trip.", "To Bergen?")
    ann.say([*opening, user("Yes, by car.")], "Take the E16.", **session)
    ann.say([*opening, user("Yes, by train.")], "Take the 08:25.", **session)
    ann.say([*opening, user("Yes, by train.")], "Take the night train.", **session)
    assert ann.texts() == ["Plan a trip.", "To Bergen?", "Yes, by train.", "Take the night train."]
    assert ann.hidden() == dict.fromkeys(["Yes, by car.", "Take the E16.", "Take the 08:25."], "edited")


def test_conversations_that_open_alike_are_both_kept(ann):
    for fact in (LOCKER, ALLERGY):
        ann.say("Hi", "Hello!")
        ann.say([*exchange("Hi", "Hello!"), user(fact)])
    assert {LOCKER, ALLERGY} <= set(ann.texts())


@pytest.mark.parametrize("session", ["", "trimmed"], ids=["unnamed", "named"])
def test_a_client_that_trims_is_remembered_once_and_recalls_what_it_trimmed(ann, session):
    history = []
    for said in (LOCKER, "How do tides work?", "Why is the sea salty?", "How deep is the Baltic?"):
        ann.say([*history[-2:], user(said)], f"Reply {len(history)}.", session=session, policy="as-it-comes")
        history += exchange(said, f"Reply {len(history)}.")
    assert ann.texts() == [message["content"] for message in history]
    assert LOCKER in ann.recalls([*history[-2:], user(WHICH_LOCKER)], session=session, policy="as-it-comes")


@pytest.mark.parametrize(
    "chore",
    [
        [user(f"Write a title for this conversation.\n\n{WHICH_LOCKER}")],
        [{"role": "system", "content": "Give the chat three tags."}, user(LOCKER)],
        [user(f"List searches that would help.\n<chat_history>\nUSER: {WHICH_LOCKER}\n</chat_history>")],
        [*exchange(LOCKER), user("Make up a short title for the chat above.")],
    ],
)
def test_a_clients_chores_get_no_memories_and_are_not_recalled(ann, chore):
    ann.say(LOCKER)
    assert ann.say(chore, "Club Locker").messages == chore
    assert ann.texts() == [LOCKER, "Noted."]


def test_a_reply_that_repeats_a_memory_does_not_keep_it_alive(ann):
    told = ann.say(LOCKER)
    reply = f'You told me: "{LOCKER}" Anything else?'
    ann.say(WHICH_LOCKER, reply)
    ann.say([*exchange(WHICH_LOCKER, reply), user("No, that is all for today.")])
    ann.proxy.admin.delete(f"/sessions/{told.header('session')}")
    assert any("Anything else?" in text for text in ann.texts())
    assert not ann.found("7741")


def test_tool_output_thinking_a_failure_and_the_fixed_reply_are_not_remembered(ann):
    ann.say([user("Check the disk."), *tool_round("sda1 is 91% full")], "<think>Hm.</think>It is nearly full.")
    ann.say("Is it raining?", refusal(500, "down"), policy="polite")
    assert ann.texts() == ["Check the disk.", "It is nearly full.", "Is it raining?"]


def test_off_keeps_a_conversation_out_both_ways_and_for_good(ann):
    ann.say(LOCKER)
    history = exchange("My bicycle lock opens with 3318.")
    ann.say(history[:1], session="private")
    history += [user(WHICH_LOCKER)]
    assert not ann.recalls(history, session="private", memory="off")
    assert not ann.recalls([*history, assistant("Noted."), user(WHICH_LOCKER)], session="private")
    assert ann.texts() == [LOCKER, "Noted."]
    assert not ann.recalls(WHICH_LOCKER, memory="OFF")
    assert LOCKER in ann.recalls(WHICH_LOCKER)


def test_a_mistyped_off_is_refused(ann):
    response = ann.proxy.http.post(
        "/v1/chat/completions", json={"model": "m", "messages": [user(LOCKER)]}, headers={"X-Context-Memory": "of"}
    )
    assert (response.status_code, response.json()["error"]["code"]) == (400, "bad_memory_header")


def test_memory_has_its_own_retention(ann):
    lasting = ann.say(LOCKER, policy="brief-sessions").header("session")
    ann.say(ALLERGY, policy="brief-memory")
    eventually(lambda: ann.texts() == [LOCKER, "Noted."])
    assert ann.proxy.admin.get(f"/sessions/{lasting}").status_code == 404
    assert LOCKER in ann.recalls(WHICH_LOCKER)
    assert ann.proxy.admin.delete(f"/sessions/{lasting}").json()["remembered"] == 1
    assert not ann.found("7741")


def test_a_deleted_session_leaves_no_word_or_name_on_the_disk_or_in_the_requests_that_quoted_it(ann):
    code = uuid.uuid4().hex
    told = ann.say(f"My locker at the rowing club opens with {code}.", session=f"about-{code}")
    asked = ann.say(WHICH_LOCKER, body=TOOLS)
    assert code in asked.prompt and is_on_disk(ann.proxy.data_dir, code)
    ann.proxy.admin.delete(f"/sessions/{told.header('session')}")
    record = ann.proxy.admin.get(f"/requests/{asked.header('request')}")
    assert code not in record.text and record.json()["memories_removed"] > 0
    eventually(lambda: not is_on_disk(ann.proxy.data_dir, code))


def test_another_embedder_is_asked_once_for_what_was_stored_before_it(ann):
    def embedded():
        return [text for call in list(ann.model.embedded) for text in call.body["input"]]

    ann.say(LOCKER)
    assert LOCKER in ann.recalls(WHICH_LOCKER, policy="remote")
    eventually(lambda: LOCKER in embedded())
    assert LOCKER in ann.recalls("Which club is my locker at?", policy="remote")
    assert embedded().count(LOCKER) == 1


def test_a_question_waits_for_what_was_just_said_in_another_conversation(ann, monkeypatch):
    embed = ann.model.pages["/v1/embeddings"]

    def slowly(call):
        if LOCKER in call.body["input"]:
            time.sleep(0.3)
        return embed(call)

    monkeypatch.setitem(ann.model.pages, "/v1/embeddings", slowly)
    ann.send([user(LOCKER)], policy="remote")
    assert LOCKER in ann.recalls(WHICH_LOCKER, policy="remote")


def test_a_long_conversation_shares_its_room_between_its_own_past_and_memory(ann):
    ann.say(LOCKER)
    history = [*exchange("The rowing club opens at 6:15."), *small_talk(70)]
    sent = ann.say([*history, user("When does the rowing club open, and what is my locker number there?")])
    assert LOCKER in memories_in(sent.prompt) and "6:15" in sent.prompt and "left out" in sent.prompt
