"""Recall finds a fact however the question spells it."""

import pytest

from tests.support.conversations import exchange, tool_round
from tests.support.recall import first_found, history, recall


@pytest.mark.parametrize("vectors", [True, False])
@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("The column userId holds a UUID.", "Which type has USER-ID?"),
        ("The column user_id holds a UUID.", "Which type has ｕｓｅｒＩｄ?"),
        ("The column userid holds a UUID.", "Which type has the user id?"),
        ("The column userId holds a UUID.", "Which type has userid?"),
        ("Retries live in billing/gateway/retry_policy.py.", "Open retry_policy.py."),
        ("The logic is in computeBackoff.", "Add jitter to compute_backoff."),
        ("The cluster runs on Kubernetes.", "Upgrade the Kubrenetes nodes."),
        ("Commit 9c41e7ab52d0 broke the build.", "Revert 9c41e7a."),
        ("The deploy bot answers 🦀 on success.", "What does 🦀 mean?"),
        ("Die Haftpflichtversicherung kostet viel.", "Versicherung?"),
        ("Мою собаку зовут Шарик.", "Как зовут мою собаку?"),
        ("私の猫の名前はタマです。", "猫の名前は何ですか？"),
        ("제 고양이 이름은 나비입니다.", "고양이 이름이 뭐였죠?"),
        ("اسم قطتي لولو", "ما اسم قطتي؟"),
        ("แมวของฉันชื่อส้ม", "แมวของฉันชื่ออะไร?"),
    ],
)
def test_a_fact_is_found_however_the_question_spells_it(fact, question, vectors):
    assert fact in first_found(history("Hello.", fact, "Go on."), question, vectors=vectors)


def test_the_policy_lists_synonyms():
    folded, question = history("The column userId holds a UUID."), "用户编号是什么类型？"
    assert not recall(folded, question, vectors=False).hits
    assert "UUID" in recall(folded, question, vectors=False, settings={"synonyms": [["用户编号", "user_id"]]}).block


def test_the_threshold_decides_how_near_a_miss_may_be():
    folded, question = history("The cluster runs on Kubernetes."), "Upgrade the Kubrenetes nodes."
    assert not recall(folded, question, vectors=False, settings={"fuzzy_threshold": 1}).hits


def test_a_number_that_is_nearly_right_finds_nothing():
    assert not recall(history("Invoice 48213 is overdue."), "Look up 48219.", vectors=False).hits


def test_tool_output_is_found_and_keeps_its_role():
    folded = history([*exchange("Build it.")[:1], *tool_round("error: ERR_POOL_EXHAUSTED in export")])
    assert "[3 tool] error: ERR_POOL_EXHAUSTED" in recall(folded, "err-pool-exhausted is back.").block
