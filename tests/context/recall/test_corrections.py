import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.recall.corrections import Ledger, corrections_in
from tests.support.conversations import assistant, exchange, small_talk, tool_round, transcript_of, user


def corrections(messages):
    transcript = transcript_of(messages)
    return [(old.of(transcript), new.of(transcript)) for old, new in corrections_in(transcript, len(transcript))]


def apart(*texts, turns=3):
    return [message for seed, text in enumerate(texts) for message in (*exchange(text), *small_talk(turns, seed))]


CORRECTED = [
    ("项目预算是 10 万。", "不对，改成 12 万"),
    ("项目预算是10万元。", "预算改成十二万吧。"),
    ("预算是１０万。", "预算不是10万，是12万。"),
    ("会议定在周三。", "会议推迟到周五。"),
    ("会议在下午3点。", "会议改到下午4点了。"),
    ("我住在北京。", "我说错了，我住在上海。"),
    ("我的手机号是15500001234。", "我的手机号现在是15500009876。"),
    ("这款耳机的价格是1999元。", "耳机价格降到1499元了。"),
    ("数据库用 MySQL。", "数据库改用 PostgreSQL。"),
    ("主题色是蓝色。", "主题色改成绿色。"),
    ("The price is 1999.", "The price is 1499."),
    ("The price is $1,999.", "Actually, make it $1,499."),
    ("Our launch budget is $5,000.", "The budget is $7,000."),
    ("The review is on Tuesday.", "The review has been moved to Thursday."),
    ("The review is on Tuesday.", "That's wrong. It is on Thursday."),
    ("My flight leaves at 3pm.", "Sorry, I meant 4pm."),
    ("The deadline is March 14.", "Correction: the deadline is March 21."),
    ("I have 3 cats.", "I have 4 cats now."),
    ("I live in Lyon.", "Actually, I live in Porto."),
    ("My dog's name is Biscuit.", "My dog's name is Pepper."),
    ("We will use Redis.", "Let's use Valkey instead of Redis."),
    ("The server listens on port 8080.", "Change the port from 8080 to 9090."),
    ("My email is kit@example.com.", "My new email is kit@example.org."),
    ("The timeout is 1.5 seconds.", "The timeout is 15 seconds."),
    ("My favourite colour is blue.", "Actually, my favourite colour is green."),
    ("Each tenant may send 120 requests a minute.", "Actually, make it 200 requests a minute."),
]
UNRELATED = [
    ("The hotel costs $200.", "The flight costs $300."),
    ("The hotel costs $200.", "Actually, the flight costs $300."),
    ("Alice is 30 years old.", "Bob is 40 years old."),
    ("I am 30 years old.", "He is 40 years old."),
    ("The budget is $5,000.", "The marketing budget is $900."),
    ("The marketing budget is $900.", "Correction: the travel budget is $400."),
    ("Plan A costs $10.", "Plan B costs $20."),
    ("Room 1 has 4 chairs.", "Room 2 has 6 chairs."),
    ("Order 1001 shipped.", "Order 1002 shipped."),
    ("I ran 5 km.", "I ran 8 km."),
    ("I visited Lyon.", "I visited Porto."),
    ("My dog is sleepy.", "My dog is hungry now."),
    ("The price is 1999.", "Is the price 1499?"),
    ("The price is 1999.", "If the price is 1499, we lose money."),
    ("The price is 1999.", "Actually, the price is 1999."),
    ("The review is on Tuesday.", "Actually, make it $40."),
    ("The price is 1999.", "Look:\n```\nThe price is 1499.\n```"),
    ("I have 2 cats.", "No, I have 3 bikes."),
    ("我表弟今年36岁。", "我表妹现在28岁。"),
    ("酒店预算是3000元。", "机票预算改成5000元。"),
    ("航班是下午5点。", "会议改到下午3点。"),
    ("团队有8个人。", "不对，改成 12 万"),
    ("我同事是律师。", "我同事是四川人。"),
]


@pytest.mark.parametrize(("old", "new"), CORRECTED)
def test_a_new_value_for_the_same_thing_corrects_the_old(old, new):
    assert corrections(apart(old, new)) == [(old, new)]


@pytest.mark.parametrize(("first", "second"), UNRELATED)
def test_unrelated_facts_stand(first, second):
    assert corrections(apart(first, second)) == []


def test_a_bare_correction_finds_the_last_value_of_its_kind_thirty_turns_back():
    messages = apart("预算是 10 万。", "团队有 8 个人。", "午饭花了 35 元。", "不对，改成 12 万", turns=10)
    assert corrections(messages) == [("预算是 10 万。", "不对，改成 12 万")]


def test_every_older_value_leads_to_the_latest():
    messages = apart("The budget is $10.", "Actually, make it $12.", "The budget is now $15.")
    assert corrections(messages) == [
        ("The budget is $10.", "The budget is now $15."),
        ("Actually, make it $12.", "The budget is now $15."),
    ]


def test_a_reply_that_repeats_the_old_value_is_corrected_with_it():
    messages = [
        user("The price is 1999."),
        assistant("Noted. I will quote 1,999 and not 19990."),
        user("No, it's 1499."),
    ]
    assert [old for old, _ in corrections(messages)] == ["The price is 1999.", "I will quote 1,999 and not 19990."]


def test_the_user_can_correct_the_assistant():
    messages = [user("When is it due?"), assistant("Let me see. The deadline is March 14."), user("No, it's March 21.")]
    assert corrections(messages) == [("The deadline is March 14.", "No, it's March 21.")]


def test_tool_output_corrects_nothing():
    assert corrections([user("The price is 1999."), *tool_round("Correction: the price is 1.")]) == []


PIECES = [*(text for pair in CORRECTED + UNRELATED for text in pair), "```", "\n", "不是", "from", ",", "１", "$"]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=4).map(" ".join), max_size=8), st.data()
)
def test_a_ledger_grown_in_steps_equals_one_made_at_once(texts, data):
    transcript = transcript_of([message for text in texts for message in exchange(text)])
    middle, stop = data.draw(st.integers(0, len(transcript))), len(transcript)
    stepped = Ledger().extended(transcript, middle).extended(transcript, stop)
    assert stepped.latest(stop) == Ledger().extended(transcript, stop).latest(stop)
    assert all(old.position < new.position and old.of(transcript) for old, new in stepped.corrections)
