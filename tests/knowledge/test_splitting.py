"""A document is split into passages that read on their own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_mode.knowledge.intake import PASSAGE_BYTES, split_passages

PIECES = ["|", "\n|-|-|\n", "# ", "## ", "\n", "\n\n", " ", "```", ". ", "。", "filler " * 60, "字" * 150, "x" * 900]


def test_a_passage_opens_with_its_headings():
    text = "Preface.\n# Pump\n## Noise\nTighten it.\n## Leaks\nSeal it.\n# Heater\nLet it cool.\n# Index"
    assert list(split_passages(text)) == [
        "Preface.",
        "Pump > Noise\nTighten it.",
        "Pump > Leaks\nSeal it.",
        "Heater\nLet it cool.",
        "Index",
    ]


def test_a_comment_in_code_is_not_a_heading():
    text = "Run:\n```sh\n# install\nmake\n```"
    assert list(split_passages(text)) == [text]


def test_a_question_stays_with_its_answer():
    passages = split_passages(f"{'Filler here. ' * 58}\n\nCan I park?\n\n{'Yes, behind the shop. ' * 10}")
    assert any("Can I park?\n\nYes" in passage for passage in passages)


def test_long_text_is_split_between_sentences():
    passages = list(split_passages("退款将在三个工作日内退回。" * 200))
    assert len(passages) > 5
    assert all(passage.startswith("退款") and passage.endswith("。") for passage in passages)


@pytest.mark.parametrize("unit", [" ", "\n", "a", "#", "`", "\n ", "字", "a ", "|", "-|" * 20 + "\n"])
def test_a_long_run_of_one_thing_gives_passages_of_the_usual_size(unit):
    passages = list(split_passages(unit * (200_000 // len(unit.encode())) + "end"))
    assert max(len(passage.encode()) for passage in passages) <= PASSAGE_BYTES
    assert passages[-1].endswith("d")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.none(), max_size=40))
def test_no_word_is_lost(pieces):
    marks = {at: chr(0x400 + at) for at, piece in enumerate(pieces) if piece is None}
    passages = list(split_passages("".join(piece or marks[at] for at, piece in enumerate(pieces))))
    assert set(marks.values()) <= set("".join(passages))
    assert all(passage.strip() and len(passage.encode()) <= 4 * PASSAGE_BYTES for passage in passages)


@pytest.mark.parametrize(
    "head",
    [
        "| Model | Price |  |\n|  | net | gross |",
        "| Item | Price |  |\n| Model | net | gross |",
        "| Model | Net | Gross |\n|  | € | € |",
        "| List of 2026 |  |  |\n| Model | Net | Gross |",
    ],
)
def test_a_table_repeats_its_heading_its_caption_and_every_row_of_its_head(head):
    text = "# Pumps\nIn euros:\n\n" + head.replace("\n", "\n|-|-|-|\n") + "\n| P | 10 | 12 |" * 100 + "\n\nThe end."
    *parts, last = split_passages(text)
    assert len(parts) > 1 and last == "Pumps\nThe end."
    assert all(part.startswith(f"Pumps\nIn euros:\n\n{head}\n|---|---|---|\n| P | 10 | 12 |") for part in parts)


def test_a_row_that_goes_on_from_the_one_above_stays_with_it():
    rows = "".join(f"| Pump {n} | red |\n|  | blue |\n|  | green |\n" for n in range(60))
    assert all("---|\n| Pump" in part for part in split_passages(f"| Model | Colour |\n|-|-|\n{rows}"))


def test_a_very_long_cell_is_cut_and_each_part_names_its_row():
    parts = list(split_passages(f"| Topic | Answer |\n|-|-|\n| Refunds | {'It takes a week. ' * 400}|"))
    assert all(part.startswith("| Topic | Answer |\n|---|---|\n| Refunds | It") for part in parts)
    assert (len(parts) > 3, "".join(parts).count("week")) == (True, 400)


def test_a_table_in_code_is_left_as_it_is():
    text = "```\na | b\n--|--\n1 | 2\n```"
    assert list(split_passages(text)) == [text]
