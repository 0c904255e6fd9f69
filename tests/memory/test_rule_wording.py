"""Words decide whether two rules are one, and whether a rule bears on a question."""

import pytest

from context_mode.memory.rules import bears_on, same_rule


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Never use emojis.", "Please don't use any emoji"),
        ("Always answer in French.", "From now on, reply in French."),
        ("Always write type hints.", "You must write type hints."),
        ("Antworte immer auf Deutsch.", "Ab jetzt antworte bitte auf Deutsch."),
        ("Always run the tests before committing.", "Run tests before you commit."),
        ("必须用中文回答。", "以后请都用中文回复"),
        ("禁止使用全局变量。", "不要使用全局变量"),
    ],
)
def test_one_rule_in_other_words_is_the_same(a, b):
    assert same_rule(a, b)
    assert same_rule(b, a)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Never use emojis.", "Always use emojis."),
        ("Always answer in French.", "Always answer in German."),
        ("Keep answers under 100 words.", "Keep answers under 200 words."),
        ("Write at most 100 words.", "Write at least 100 words."),
        ("Keep the price under 100.", "Keep the price over 100."),
        ("Use tabs, not spaces.", "Use spaces, not tabs."),
        ("I prefer tea to coffee.", "I prefer coffee to tea."),
        ("Translate from English to French.", "Translate from French to English."),
        ("Test before you merge.", "Merge before you test."),
        ("Deploy with tests.", "Deploy without tests."),
        ("Never push to main.", "Never push to staging."),
        ("必须写注释。", "不要写注释。"),
        ("Do it.", "Use that."),
    ],
)
def test_an_opposite_or_another_value_is_another_rule(a, b):
    assert not same_rule(a, b)


@pytest.mark.parametrize(
    "rule", ["Always answer in French.", "No emojis.", "Be concise.", "Call me Captain.", "别用表情。"]
)
def test_a_rule_about_every_answer_always_bears(rule):
    assert bears_on(rule, "How do owls hunt?", 0.0)


@pytest.mark.parametrize(
    ("rule", "question", "similarity", "bears"),
    [
        ("I'm allergic to peanuts.", "Suggest a snack.", 0.3, True),
        ("I'm allergic to peanuts.", "How do owls hunt?", 0.02, False),
        ("Never push to main.", "How do I push this branch?", None, True),
        ("Never push to main.", "How do owls hunt?", None, False),
        ("No emojis in commit messages.", "How do owls hunt?", 0.0, False),
        ("数据库必须每天备份。", "怎么迁移数据库？", 0.0, True),
        ("数据库必须每天备份。", "猫头鹰怎么捕食？", 0.5, False),
    ],
)
def test_any_other_rule_bears_only_on_its_subject(rule, question, similarity, bears):
    assert bears_on(rule, question, similarity) is bears
