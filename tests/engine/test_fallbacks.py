"""The manual and the code name the same fallbacks."""

import re
from pathlib import Path

from context_mode.fallbacks import Fallback


def test_the_manual_explains_each_fallback_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    table = page.partition("## Failures")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (.+?) \|", table, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(Fallback)
