"""A text's language and cues are found from the tables."""

import pytest

from context_mode.text.languages import (
    LANGUAGES,
    Cue,
    cues_in,
    has_cue,
    is_question,
    language_of,
    opens_with,
    topic_words,
)
from context_mode.text.numerals import ordinals, values

NEVER = {
    "English": "Never use tabs in my files.",
    "Spanish": "Nunca uses tabuladores en mis archivos.",
    "German": "Benutze in meinen Dateien niemals Tabs.",
    "French": "Ne mets jamais de tabulations dans mes fichiers.",
    "Portuguese": "Nunca use tabulações nos meus arquivos.",
    "Italian": "Non usare mai le tabulazioni nei miei file.",
    "Turkish": "Benim dosyalarımda asla sekme kullanma.",
    "Russian": "Никогда не ставь табуляцию в мои файлы.",
    "Arabic": "أنا لا أريد علامات الجدولة أبدًا.",
    "Hindi": "मेरी फ़ाइलों में कभी टैब मत लगाना।",
    "Thai": "ห้ามใช้แท็บในไฟล์ของฉัน",
    "Chinese": "我的文件里永远不要用制表符。",
    "Japanese": "私のファイルでは絶対にタブを使わないでください。",
    "Korean": "제 파일에는 절대 탭을 쓰지 마세요.",
}


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.name)
def test_each_table_knows_its_language_and_its_cues(language):
    text = NEVER[language.name]
    assert set(language.cues) <= set(Cue)
    assert language_of(text) is language
    assert [cue for cue in (Cue.STANDING, Cue.NEGATION, Cue.FIRST_PERSON) if not has_cue(text, cue)] == []
    assert not has_cue(text, Cue.MONEY)


def test_japanese_that_is_mostly_kanji_is_not_chinese():
    assert language_of("本年度経営計画及予算案を確認。").name == "Japanese"


def test_a_text_that_no_table_knows_has_no_language():
    assert language_of("Huomenna sataa lunta") is None
    assert language_of("שלום עולם") is None


def test_a_word_is_grammar_only_in_its_own_language():
    assert topic_words("Why did the war die down?") == ["war", "die", "down"]
    assert topic_words("Wo war die Katze?") == ["katze"]


@pytest.mark.parametrize("text", ["Thanks, go on!", "Vale, gracias.", "好的，谢谢", "Спасибо, продолжай"])
def test_small_talk_has_no_topic(text):
    assert topic_words(text) == []


def test_cues_are_whole_words_or_phrases():
    assert cues_in("From  now on, ALWAYS knock; it's nevertheless polite.", Cue.STANDING) == ["from  now on", "always"]
    assert opens_with("Great, thanks! But mind the footer.", Cue.EXCEPTION)
    assert not opens_with("The train is all but full.", Cue.EXCEPTION)


def test_questions_are_known_with_or_without_their_mark():
    assert all(map(is_question, ["Is it far?", "where is the key", "你去吗", "أين المفتاح؟", "几点了？"]))
    assert not any(map(is_question, ["What a day.", "I know where it is", ""]))


def test_numbers_are_read_in_words_and_in_any_digits():
    assert [ordinals(text) for text in ("The third one.", "Nimm die zweite.", "就选第二个吧")] == [[3], [2], [2]]
    assert {"3", "12"} <= values("am 12. März") and "45" in values("٤٥")


@pytest.mark.parametrize("cue", Cue)
def test_one_letter_outside_ascii_changes_no_cue(cue):
    text = "Actually, from now on always reply in under 50 words; I can't use that. Sum up last week's emojis in order."
    assert cues_in(text, cue) == cues_in(f"{text} ✓", cue)
