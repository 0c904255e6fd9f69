"""The manual's links and references stay in step with the code."""

import re
from pathlib import Path

import pytest
import yaml

from context_mode.context.policy import Policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_default_policy_shows_every_key():
    written = yaml.safe_load((ROOT / "policies/default.yaml").read_text("utf-8"))
    assert keys_of(written) == keys_of(Policy().model_dump())


def keys_of(settings):
    return {key: keys_of(value) if isinstance(value, dict) else None for key, value in settings.items()}
