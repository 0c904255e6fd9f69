"""The two baselines that `eval` sets beside the policies."""

from context_mode.evaluation.contenders import bm25, sliding_window
from tests.support.conversations import exchange, small_talk, transcript_of, user


def test_a_sliding_window_keeps_the_newest_messages_that_fit():
    transcript = transcript_of([*small_talk(5), user("And now?")])
    room = transcript.tokens(6, 10)
    assert sliding_window(transcript, room) == [6, 7, 8, 9]
    assert sliding_window(transcript, room - 1) == [7, 8, 9]


def test_bm25_prefers_a_rare_word_to_common_ones_and_stays_in_its_room():
    history = [*exchange("My locker is blue."), *exchange("What is the time?") * 6]
    transcript = transcript_of([*history, user("What is the colour of the lockers?")])
    assert bm25(transcript, transcript.tokens(0, 1)) == [0]


def test_bm25_matches_chinese():
    transcript = transcript_of([*exchange("仓库在滨江区。"), *small_talk(3), user("仓库在哪里？")])
    assert bm25(transcript, transcript.tokens(0, 1)) == [0]


def test_bm25_matches_a_chinese_word_that_the_question_holds_inside_a_longer_one():
    transcript = transcript_of([*exchange("我住在图书馆旁边。"), *small_talk(3), user("图书呢？")])
    assert bm25(transcript, transcript.tokens(0, 1)) == [0]


def test_a_first_message_has_no_history_to_rank():
    assert bm25(transcript_of([user("Hello")]), 100) == []
