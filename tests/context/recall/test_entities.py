import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.context.recall.entities import entities
from context_mode.context.recall.words import words


@pytest.mark.parametrize("form", ["userId", "user_id", "USER-ID", "UserID", "ｕｓｅｒ＿ｉｄ", "字段userId不对"])
def test_the_forms_of_an_identifier_have_one_key(form):
    assert entities(form) == ["userid"]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("see src/billing/retry_policy.py", "retrypolicypy"),
        ("at https://example.com/docs/v2", "httpsexamplecomdocsv2"),
        ("it costs $1,999", "1999"),
        ("we met in New Delhi", "newdelhi"),
        ("我在读《山海经》", "山海经"),
        ("an A100 card", "a100"),
    ],
)
def test_files_urls_numbers_and_names_are_entities(text, key):
    assert key in entities(text)


def test_ordinary_words_and_small_numbers_are_not_entities():
    assert entities("Then we ate 12 apples. Nobody minded.") == []


@pytest.mark.parametrize(
    ("one", "other"), [("I bought the bikes", "did you buy a bike"), ("Café", "cafe"), ("HTTPServer", "http server")]
)
def test_the_forms_of_a_word_meet(one, other):
    assert words(one) == words(other) != []


def test_chinese_gives_pairs_and_characters_but_no_function_words():
    assert words("我的表弟是谁") == ["表弟", "表", "弟"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text() | st.text("aZ9_-./:, 《》我的猫"))
def test_keys_and_words_survive_being_joined_by_spaces(text):
    found = [*entities(text), *words(text)]
    assert " ".join(found).split() == found
