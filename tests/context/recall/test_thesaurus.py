import pytest

from context_mode.context.recall.thesaurus import people_in
from context_mode.context.recall.words import words
from tests.support.recall import best_match, history, recall


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("我妈天天去跳舞。", "母亲有什么消遣？"),
        ("我领导是山东人。", "上司的籍贯？"),
        ("We moved everything to MariaDB.", "Which database is it?"),
        ("We pinned psycopg because of the pooler.", "Why is Postgres held back?"),
    ],
)
def test_a_fact_is_found_under_another_name_without_vectors(fact, question):
    assert fact in best_match(recall(history("Hello.", fact, "Go on."), question, vectors=False))


@pytest.mark.parametrize(
    ("text", "people"),
    [("我表弟来了", ["表弟"]), ("我弟来了", ["弟弟"]), ("我爸妈", ["父亲", "母亲"]), ("我的电话", [])],
)
def test_a_relation_is_not_taken_for_another(text, people):
    assert [person.name for person in people_in(words(text))] == people


def test_a_person_is_followed_however_often_they_come_up():
    chatter = [f"我舅舅第{n}次来串门。" for n in range(20)]
    folded = history("何建军是我舅舅。", *chatter, "我舅拉二胡。", turns=1)
    assert "二胡" in recall(folded, "何建军会什么乐器？", budget=2000).block
