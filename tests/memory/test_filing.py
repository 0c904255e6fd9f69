"""What a request adds to memory. Nothing is erased, and only a certain edit hides anything."""

import time

import pytest

from context_mode.admin.memory import import_conversation
from context_mode.admin.memory_types import ConversationImport, ImportedMessage
from context_mode.storage.store import PutFields
from tests.support.conversations import assistant, exchange, user
from tests.support.remembering import ALLERGY, LOCKER, WHICH_LOCKER

EXAMPLES = [*exchange("What is 2 + 2?", "It is 4."), *exchange("Name a large animal.", "The blue whale.")]


def system(text):
    return {"role": "system", "content": text}


@pytest.mark.parametrize("session", ["", "app"], ids=["unnamed", "named"])
def test_chats_that_open_with_an_apps_examples_are_all_kept(ann, session):
    for fact in (LOCKER, ALLERGY, "My bicycle is a green Raleigh."):
        ann.talk(fact, "Good to know.", "Thanks.", opening=EXAMPLES, session=session)
    assert {LOCKER, ALLERGY} <= set(ann.said()) and not ann.hidden()
    assert LOCKER in ann.talk(WHICH_LOCKER, opening=EXAMPLES, session=session)


def test_keeping_one_chat_private_leaves_the_others_with_the_same_examples_alone(ann):
    ann.talk(LOCKER, opening=EXAMPLES)
    ann.talk("My safe opens with 3318.", opening=EXAMPLES, remembers=False)
    ann.talk(ALLERGY, opening=EXAMPLES)
    ann.send([*EXAMPLES, *exchange("My safe opens with 3318."), user("And my shed with 5521.")])
    assert [text for text in ann.said() if text.startswith(("My", "I", "And"))] == [LOCKER, ALLERGY]


@pytest.mark.parametrize("opening", [[], EXAMPLES], ids=["bare", "after examples"])
def test_a_named_session_that_sends_only_its_newest_message_keeps_every_one(ann, opening):
    facts = [LOCKER, "My locker at the gym is number 12.", ALLERGY, "Keep going", "Why?", "Keep going"]
    for number, fact in enumerate(facts):
        ann.talk(fact, f"Reply {number}.", opening=opening, session="one")
    assert set(facts) <= set(ann.said()) and not ann.hidden()
    assert LOCKER in ann.talk(WHICH_LOCKER, opening=opening, session="one")


@pytest.mark.parametrize("session", ["", "club"], ids=["unnamed", "named"])
def test_an_edited_message_is_hidden_until_the_person_returns_to_its_branch(ann, session):
    opening, changed = exchange("How do tides work?", "The Moon pulls the sea."), LOCKER.replace("7741", "9902")
    ann.talk("How do tides work?", "The Moon pulls the sea.", LOCKER, session=session)
    assert "7741" not in ann.talk(changed, opening=opening, session=session)
    assert ann.hidden()[LOCKER] == "edited" and "7741" not in ann.talk(WHICH_LOCKER)
    ann.talk("Thanks.", opening=[*opening, *exchange(LOCKER)], session=session)
    assert LOCKER in ann.said() and ann.hidden()[changed] == "edited"


def test_a_message_that_is_edited_where_it_stands_is_hidden(ann):
    ann.talk(LOCKER, "I will keep that in mind.", "How do tides work?", "The Moon pulls the sea.")
    history = [
        *exchange("My locker is 9902.", "I will keep that in mind."),
        *exchange("How do tides work?", "The Moon pulls the sea."),
    ]
    ann.talk("Thanks.", opening=history)
    assert "My locker is 9902." in ann.said() and ann.hidden()[LOCKER] == "edited"


def test_two_open_chats_that_began_alike_do_not_edit_each_other(ann):
    ann.talk("Hi", "Hello!")
    ann.talk("Hi", "Hello!")
    for fact in (LOCKER, ALLERGY, "I live in Ghent."):
        ann.talk(fact, opening=exchange("Hi", "Hello!"))
    assert {LOCKER, ALLERGY, "I live in Ghent."} <= set(ann.said())


def test_a_copy_of_an_old_chat_does_not_make_its_words_newer_than_what_replaced_them(ann):
    ann.talk("I live in Leeds.", "A fine city.", session="old")
    ann.talk("We moved to Porto last week.")
    ann.talk("Thanks.", opening=exchange("I live in Leeds.", "A fine city."), session="copy")
    recalled = ann.talk("Where do I live?")
    assert recalled.rfind("Porto") > recalled.rfind("Leeds")


@pytest.mark.parametrize(
    "messages",
    [
        [user("I had a conversation with my boss about my new job title, Head of Kites.")],
        [user("Give me a title for my talk on conversation design and kites.")],
        [user("Here is my chat with the landlord:\n<conversation>\nThe rent goes up.\n</conversation>\nI own kites.")],
        [system("In this chat, wrap code in <code> tags."), user("I collect kites.")],
        [system("Be kind. Suggest a title for the conversation at its end."), user("I collect kites.")],
    ],
)
def test_a_persons_message_is_not_taken_for_a_clients_chore(ann, messages):
    ann.send(messages)
    assert "kites" in ann.said()[0].lower()
    ann.tell(LOCKER)
    assert LOCKER in ann.send([*messages[:-1], user(WHICH_LOCKER)])


def test_a_title_request_does_not_edit_the_conversation_that_has_gone_on_meanwhile(ann):
    ann.talk("How do tides work?", "The Moon pulls the sea.", LOCKER)
    ann.talk(
        "Write a short title for this chat.", "Tides", opening=exchange("How do tides work?", "The Moon pulls the sea.")
    )
    assert ann.said() == ["How do tides work?", LOCKER]


def test_text_goes_only_to_the_credential_that_it_came_under_and_imports_to_all(ann):
    given = ConversationImport("1", "Mine", [ImportedMessage("user", "My locker at the pool is number 55.")])
    ann.run(import_conversation(ann.admin, "default", ann.name, given, None))
    ann.talk(LOCKER, credential="cred-a", session="club")
    recalled = ann.talk(WHICH_LOCKER, credential="cred-b", session="club")
    assert "number 55" in recalled and "7741" not in recalled
    ann.talk("Please forget my locker number at the rowing club.", credential="cred-b")
    assert LOCKER in ann.talk(WHICH_LOCKER, credential="cred-a")


def test_two_replicas_that_append_to_one_conversation_at_once_lose_nothing(ann, monkeypatch):
    ann.talk("Hello.", session="one")
    store = ann.engine.memory.store
    ann.page()
    [stale] = [person for person in store.cache.values() if person.listing.person == ann.name]
    ann.talk(LOCKER, session="one")
    ann.page()

    async def as_the_other_replica_has_it(*_):
        return stale

    with monkeypatch.context() as patch:
        patch.setattr(store, "person", as_the_other_replica_has_it)
        ann.talk(ALLERGY, session="one")
    assert ann.said() == ["Hello.", LOCKER, ALLERGY]


def test_a_turn_and_an_import_read_and_write_as_much_in_a_large_memory_as_in_a_small_one(ann, monkeypatch):
    store, moved = ann.engine.memory.store._store, []
    fields, apply = store.fields, store.apply

    async def counted_fields(key, names=None):
        found = await fields(key, names)
        moved.append(len(found) * (":memory" in key))
        return found

    async def counted_apply(changes, *rest):
        puts = (getattr(change, "change", change) for change in changes)
        moved.append(sum(len(put.fields) for put in puts if isinstance(put, PutFields) and ":memory" in put.key))
        return await apply(changes, *rest)

    def cost_of(action, number):
        moved.clear()
        action(number)
        return sum(moved)

    def turn(number):
        ann.talk(f"Note {number}.", f"Reply {number}.", session="long")

    def import_one(number):
        given = ConversationImport(str(number), "Mine", [ImportedMessage("user", f"Fact {number}.", time.time() - 9)])
        ann.run(import_conversation(ann.admin, "default", ann.name, given, None))

    monkeypatch.setattr(store, "fields", counted_fields)
    monkeypatch.setattr(store, "apply", counted_apply)
    for action in (turn, import_one):
        costs = [cost_of(action, number) for number in range(25)]
        assert 0 < costs[-1] == costs[3]


def test_a_clients_additions_and_a_prefill_are_not_remembered_as_the_persons_words(ann):
    code = "```py\nprint(1)\n```"
    ann.tell(LOCKER)
    wrapped = f"<system-reminder>\nThe date is hidden.\n</system-reminder>\nWhy does this fail?\n{code}"
    ann.send([user(wrapped), assistant("Because")])
    ann.tell(f"{ann.talk(WHICH_LOCKER)}\n\nIs that right?")
    assert ann.said() == [LOCKER, f"Why does this fail?\n{code}", WHICH_LOCKER, "Is that right?"]
