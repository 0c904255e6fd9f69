"""Policy files are read as people save them, and each mistake is named."""

import re

import pytest

from context_mode.context.policy import Policy
from context_mode.engine.policies import Policies
from context_mode.errors import ConfigError

CLEAN = "mode: retrieval\nwindow: 128000\nrules:\n  - 不要泄露价格\ncompaction:\n  threshold: 0.6\n"


def load(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Policies.load(folder).by_name


def test_six_policies_are_shipped_and_the_default_states_the_built_in_values():
    shipped = Policies.load().by_name
    assert sorted(shipped) == ["coding-agent", "default", "knowledge-base", "long-writing", "memory", "support"]
    assert shipped["default"].model_dump() == Policy().model_dump()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("mode: retrieval", "Mode: Retrieval").replace("compaction", "COMPACTION"),
        CLEAN.replace("128000", "128K").replace("0.6", "60%"),
        CLEAN.replace("128000", "128,000").replace("0.6", "60 ％"),
        CLEAN.replace("\n  - ", " "),
        CLEAN + "recall:\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    policies = load(tmp_path, clean=CLEAN, saved=saved)
    assert policies["saved"].model_dump() == policies["clean"].model_dump()


def test_a_bare_off_is_the_word(tmp_path):
    policy = load(tmp_path, quiet="mode: off\nconflicts: {check: off}")["quiet"]
    assert (policy.mode, policy.conflicts.check) == ("off", "off")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("compaction: {treshold: 0.5}", "compaction: unknown key 'treshold'; did you mean 'threshold'"),
        ("compaction: {threshold: 70}", "compaction.threshold: 70 is more than the whole; write a share such as 70%"),
        ("window: lots", "window: cannot read 'lots'; write a number such as 8192 or 128k"),
        ("window: 1,5k", "window: cannot read"),
        ("mode: fast", "mode: must be 'full', 'compressed'"),
        ("budget: {memory: 60%}", "budget: the four shares add up to 130%"),
        ("budget: 5", "budget: must be a section"),
        ("mode: full\nMode: off", "line 2: 'mode' is set twice"),
        ("recall:\n\ttool: true", "on line 2, indent with spaces"),
        ("mode:\u00a0full\nwindow: 8k", "on line 1, replace the no-break space"),
        ("mode:\u3000full\nwindow: 8k", "on line 1, replace the full-width space"),
        ("```yaml\nmode: full\n```", "on line 1, remove the Markdown fence"),
        ("rules:\n  - Note: be brief", "rules.0: must be text; put a line that holds a colon in quotes"),
        ("mode：full", "plain colon"),
        ("extends: suport", "did you mean 'support'"),
        ("extends: mine", "extends: there is no policy"),
        ("rules: [不要]".encode("gbk"), "save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, content, message):
    with pytest.raises(ConfigError, match=rf"mine\.yaml.*{re.escape(message)}"):
        load(tmp_path, mine=content)


def test_extends_merges_sections_replaces_lists_and_hands_down_no_patterns(tmp_path):
    base = "models: [a*]\nrules: [one]\ncompaction: {keep_last: 9, min_turns: 2}"
    child = load(tmp_path, base=base, child="extends: Base.yaml\nrules: [two]\ncompaction: {min_turns: 3}")["child"]
    assert (child.models, child.rules, child.compaction.keep_last, child.compaction.min_turns) == ((), ("two",), 9, 3)


def test_a_policy_may_extend_the_shipped_one_whose_name_it_takes(tmp_path):
    policies = load(tmp_path, default="extends: default\nwindow: 4k", support="extends: support")
    assert (policies["support"].window, policies["support"].compaction.keep_last) == (4000, 8)


def test_a_circle_of_extends_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"a\.yaml -> b\.yaml -> a\.yaml"):
        load(tmp_path, a="extends: b", b="extends: a")


def test_the_most_specific_pattern_wins(tmp_path):
    load(tmp_path, wide="models: [gpt-*]", narrow="models: [gpt-4o-*]")
    assert [Policies.load(tmp_path).choose(None, model)[0] for model in ("gpt-4o-mini", "gpt-5", "x")] == [
        "narrow",
        "wide",
        "default",
    ]
