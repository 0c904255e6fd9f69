"""Sentences end where a reader would end them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.text.sentences import sentences
from tests.support.strategies import seeded


@pytest.mark.parametrize(
    "marked",
    [
        "Ask Dr. Wu for 1.5 kg. |Now!\n|第一句。|第二句？",
        "Der Maler kommt am 3. Juni in den 2. Stock. |Das passt z. B. gut.",
        "Das Schloss wurde unter Ludwig XIV. gebaut und ist noch da. |Es ist groß.",
        "He served in World War II. |Then he came home.",
        "Toplantı 4. katta olacak. |Lütfen geç kalma.",
        "The limit is 50. |Never go over it.",
        "i moved the desk. |don't ask why. |it's fine",
        "J. R. Hartley left at 5 p.m. on foot, e.g. by the canal.",
        "1. Wash the rice\n|2. Boil it",
        "Open https://example.com/a?page=2 if a != end. |Then run main.py. |Done?",
        "🙂🙂 Hello there. |Second one! |Third.",
        "ما اسمك؟ |أنا من عمان.",
        "मैं घर जा रहा हूँ। |तुम कहाँ हो?",
        "Он живёт на ул. Мира. |Это рядом.",
        "네. |회의는 내일입니다.",
        "彼は「はい」と言った。|それで終わりです。",
        "Half a pair \ud83d is kept. |So is this.",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(marked):
    text = marked.replace("|", "")
    assert [span.of(text) for span in sentences(text)] == [part.strip() for part in marked.split("|")]


@seeded
@given(st.text(st.sampled_from('aB1 .!?\n\r\0。好"🙂\u0301')))
def test_sentences_lose_nothing_but_space(text):
    assert "".join("".join(span.of(text) for span in sentences(text)).split()) == "".join(text.split())
