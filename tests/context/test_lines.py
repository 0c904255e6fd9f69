import pytest

from context_mode.context.lines import Line, join_new, join_trimmed, mark_of
from context_mode.formats.entries import read_message
from tests.support.conversations import assistant, exchange, tool_round, user

HISTORY = [message for n in range(6) for message in exchange(f"Ledger row {n} is due.", f"Row {n} is filed.")]
NEW = user("Which rows are overdue?")


def whole(history, request, join_to=join_trimmed):
    marks = tuple(mark_of(read_message(message)) for message in history)
    asked_from = next((at + 1 for at in reversed(range(len(history) - 1)) if history[at]["role"] == "assistant"), 0)
    line = Line("chat", marks, (), (), asked_from, len(history) - 1, awaits_results="tool_calls" in history[-1])
    join = join_to(line, [read_message(message) for message in request])
    return join and [*history[: join.stored], *request[join.skipped :]]


@pytest.mark.parametrize("kept", range(1, len(HISTORY) + 1))
def test_any_end_of_a_history_is_made_whole(kept):
    assert whole(HISTORY, [*HISTORY[-kept:], NEW]) == [*HISTORY, NEW]


@pytest.mark.parametrize("stop", [10, 6])
def test_an_edit_replaces_all_from_the_edited_message_on(stop):
    assert whole(HISTORY, [*HISTORY[stop - 3 : stop], NEW]) == [*HISTORY[:stop], NEW]


def test_a_regeneration_leaves_out_the_last_reply():
    assert whole(HISTORY, HISTORY[-4:-1]) == HISTORY[:-1]


@pytest.mark.parametrize("opening", [1, 2])
def test_a_client_may_keep_the_opening_and_skip_to_the_end(opening):
    assert whole(HISTORY, [*HISTORY[:opening], *HISTORY[-2:], NEW]) == [*HISTORY, NEW]


def test_messages_that_a_person_deleted_from_a_whole_history_stay_deleted():
    request = [*HISTORY[:4], *HISTORY[8:], NEW]
    assert whole(HISTORY, request) == request


def test_a_client_s_own_copy_of_the_reply_stands():
    shown = assistant("Row 5 is filed. (edited)")
    assert whole(HISTORY, [*HISTORY[-4:-1], shown, NEW]) == [*HISTORY[:-1], shown, NEW]


def test_an_exchange_that_was_also_had_long_ago_does_not_rewind_the_line():
    history = [*exchange("Start.", "Ready?"), *exchange("Yes."), *HISTORY, *exchange("Next.", "Ready?")]
    assert whole(history, [assistant("Ready?"), user("Yes.")]) == [*history, user("Yes.")]


@pytest.mark.parametrize("request_", [[NEW], [*exchange("Unrelated."), NEW], [HISTORY[3], NEW]])
def test_a_request_that_shares_too_little_is_not_matched(request_):
    assert whole(HISTORY, request_) is None


def test_what_is_new_follows_the_last_reply():
    assert whole(HISTORY, [NEW], join_new) == [*HISTORY, NEW]


def test_the_same_question_again_asks_for_another_answer_but_the_same_yes_is_a_new_turn():
    assert whole(HISTORY, [HISTORY[-2]], join_new) == HISTORY[:-1]
    history = [*HISTORY, *exchange("Yes.", "And the next one too?")]
    assert whole(history, [user("Yes.")], join_new) == [*history, user("Yes.")]


def test_an_earlier_reply_shows_where_a_new_message_goes():
    assert whole(HISTORY, [HISTORY[-3], NEW], join_new) == [*HISTORY[:-2], NEW]


def test_results_join_their_calls_even_if_the_last_results_were_the_same():
    call, result = tool_round("ok")
    history = [NEW, call, result, call]
    assert whole(history, [result], join_new) == [*history, result]
    assert whole([NEW, call, result, assistant("Done.")], [result], join_new) == [NEW, call, result]


def test_calls_that_were_never_carried_out_are_left_out_and_results_without_calls_match_nothing():
    call, result = tool_round("ok")
    assert whole([*HISTORY, user("Go."), call], [NEW], join_new) == [*HISTORY, user("Go."), NEW]
    assert whole(HISTORY, [result], join_new) is None
