"""Words and stems are found in any script."""

import pytest

from context_mode.text.words import script_of, terms, words


@pytest.mark.parametrize(
    "forms",
    [
        ("userId", "user_id", "USER-ID", "ｕｓｅｒ＿ｉｄ"),
        ("painted", "painting", "Paints"),
        ("canción", "CANCION"),
        ("ılık", "ILIK", "İLİK"),
        ("книга", "книги", "книгой"),
        ("ёлка", "елка"),
        ("الكتاب", "كتاب", "كِتَاب"),
        ("लड़का", "लड़के"),
        ("회의는", "회의에서"),
    ],
)
def test_forms_of_one_word_meet(forms):
    assert len({tuple(terms(form)) for form in forms}) == 1


def test_scripts_without_spaces_are_split_into_words():
    assert "表哥" in words("他是我表哥。")
    assert {"東京", "会議"} <= set(words("東京の会議です"))
    assert words("วันนี้อากาศดี")[-2:] == ["อากาศ", "ดี"]


@pytest.mark.parametrize(
    ("text", "script"),
    [("", "latin"), ("Größe", "latin"), ("请运行 pytest 看看", "han"), ("Привет, Bob", "cyrillic"), ("🙂 1", "latin")],
)
def test_the_main_script_is_named(text, script):
    assert script_of(text) == script
