"""Ids and paths are known by their shape."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.text.literals import identifiers, is_path
from context_mode.text.numerals import numbers, values


@pytest.mark.parametrize(
    "word",
    [
        "KX7Q2B",
        "#W4410923",
        "voucher_77120",
        "eu-west-2",
        "8830127745",
        "3f2b8c1e-9d4a-4c6b-8e21-7a5d90c3f1aa",
        "ops@example.org",
        "10.0.4.17",
        "/srv/app/config.yaml",
        "~/notes/plan.md",
        "src/billing/tax.py",
        "tests/test_tax.py::test_rounding",
        "C:\\Data\\report.xlsx",
        "/data/报表/销售.xlsx",
        "README.md",
        "https://example.org/a?b=1&c=2",
    ],
)
@pytest.mark.parametrize("frame", ["Look at {}.", "请看{}，谢谢", "('{}', 3)"])
def test_ids_and_paths_are_found_whole(word, frame):
    assert identifiers(frame.format(word)) == [word]


def test_ordinary_words_dates_and_measures_are_no_ids():
    assert identifiers("On 2031-04-09 at 5pm and/or the 3rd, e.g. a 12-year plan for 250ml; self.name </task>") == []


def test_symbols_are_found_only_when_asked_for():
    assert identifiers("call fetch_rows or db.connect", symbols=True) == ["fetch_rows", "db.connect"]
    assert not is_path("db.connect")


@pytest.mark.parametrize(
    ("source", "claim"),
    [
        ("1,500.00 euros", "1500"),
        ("１４９９", "1499"),
        ("预算 12 万", "120000"),
        ("预算十二万", "12万"),
        ("三千五", "3500"),
        ("about 5k", "5,000"),
        ("twelve guests", "12"),
        ("on 9 March", "03"),
    ],
)
def test_a_number_is_the_same_however_it_is_written(source, claim):
    assert numbers(claim)[0] & values(source)


def test_part_of_a_number_is_not_that_number():
    assert "149" not in values("It costs 1499.")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(alphabet="ab19./-_#@:\\ ,万k销\n"))
def test_every_identifier_is_in_the_text_and_every_number_has_grounds(text):
    assert all(word in text for word in identifiers(text, symbols=True))
    assert all(meanings & values(text) for meanings in numbers(text))
