"""Tests which of a client's own blocks outlast a cut."""

import pytest

from context_mode.context.agent.client_text import client_text
from context_mode.context.prompt.tail import Cut
from tests.support.agents import EDITOR, RULES, called, editor_opening, listing, parts, reading, reminder, xml_called
from tests.support.conversations import assistant, exchange, tokenizer, transcript_of, user

CLAUDE = reminder(f"Contents of /app/CLAUDE.md:\n\n{RULES}")
CODEX = f"# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\n{RULES}\n</INSTRUCTIONS>"
PLACE = "<environment_context>\n  <cwd>/app</cwd>\n</environment_context>"
OPENINGS = {
    "reminders": [parts(reminder("Sign each commit."), CLAUDE, "Fix the cart.")],
    "reminders in one string": [user(f"{CLAUDE}\nFix the cart.")],
    "after the client's own compaction": [*exchange("So far: the cart."), parts(CLAUDE, "Fix the cart.")],
    "a message of its own": [parts(CODEX, PLACE), user("Fix the cart.")],
    "a message with no tag": [user(f"# AGENTS.md\n{RULES}"), user("Fix the cart.")],
    "a part with no tag": [parts(f"Rules from .windsurfrules:\n{RULES}", "Fix the cart.")],
    "a tag of its own": [parts(f"<project_context>\n{RULES}\n</project_context>", "Fix the cart.")],
    "an older tag": [user(f"<user_instructions>\n{RULES}\n</user_instructions>"), user("Fix the cart.")],
    "beside a wrapped query": [user(f"<rules>\n{RULES}\n</rules>\n<user_query>Fix the cart.</user_query>")],
    "a reference file": [*editor_opening(), user("Fix the cart.")],
}


def kept(messages, budget=1000, **cut):
    transcript = transcript_of([*messages, *reading("cart", 3), assistant("Fixed."), user("Now the till.")])
    return "".join(client_text(transcript, Cut(**{"at": len(transcript) - 1} | cut), budget))


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS)
def test_the_rule_file_is_kept_whole_and_the_task_is_not_taken_for_a_rule(opening):
    text = kept(opening)
    assert text.count(RULES) == 1
    assert "Fix the cart" not in text
    assert "area()" not in text


def test_it_is_not_repeated_while_its_message_is_sent_whole():
    assert kept(OPENINGS["reminders"], at=3, task=0) == ""
    assert kept(OPENINGS["reminders"], at=0) == ""
    assert RULES in kept(OPENINGS["reminders"], at=3, task=0, excerpts=((0, 64),))


def test_a_newer_version_replaces_the_older():
    text = kept([user(CODEX), *exchange("Fix the cart."), user(CODEX.replace("cents", "pence")), user("Go on.")])
    assert "pence" in text
    assert "cents" not in text


def test_the_rule_file_outranks_the_client_s_other_blocks():
    assert "<cwd>/app</cwd>" in kept(OPENINGS["a message of its own"])
    tight = kept(OPENINGS["a message of its own"], budget=85)
    assert RULES in tight
    assert "<cwd>" not in tight


def test_a_file_that_cannot_fit_ends_at_a_line_and_says_so():
    long = reminder("Contents of CLAUDE.md:\n" + "".join(f"- Rule {n} holds on weekdays.\n" for n in range(500)))
    text = kept([parts(long, "Fix the cart.")], budget=300)
    assert tokenizer().count(text) <= 300
    assert text.endswith("weekdays.\n[The rest of it, in message 1, is left out.]")


@pytest.mark.parametrize(
    "opening",
    [
        [user("Read it."), *called("fetch", {"url": "https://example.com"}, CLAUDE)],
        [parts("<task>Read it.</task>", EDITOR), *xml_called("read_file", {"path": "a.html"}, CLAUDE)],
        [user(f"Summarise this.\n<document>\n{CLAUDE}\n</document>")],
        [user("Fix the typos.\n\n" + listing("NOTES.md", RULES)), assistant("I found none in it. " * 9), user("Ok.")],
    ],
)
def test_results_pastes_and_open_tabs_are_no_rules(opening):
    assert kept(opening) == ""


def test_a_client_s_own_summary_stays_since_nothing_else_holds_what_it_says():
    summary = f"This session is being continued from before.\n{reminder('Tools: Bash')}\nThe till is half done."
    assert summary in kept([*exchange(summary), parts(CLAUDE, "Fix the cart.")])


def test_the_client_s_state_is_the_newest_and_a_lifted_ban_is_followed_by_its_end():
    on, off = reminder("Plan mode is on. Edit nothing."), reminder("You have left plan mode.")
    moved = PLACE.replace("/app", "/hotfix")
    text = kept([parts(PLACE, on, "Plan it."), assistant("Planned."), parts(moved, off, "Do it.")])
    assert "/hotfix" in text and "/app" not in text and text.index(on) < text.index(off)


@pytest.mark.parametrize("budget", range(60, 400, 20))
def test_a_ban_is_never_kept_without_the_longer_block_that_lifts_it(budget):
    on, off = reminder("Plan mode is on."), reminder("You have left plan mode. " + "Go ahead and edit. " * 10)
    text = kept([parts(on, "Plan it."), assistant("Planned."), parts(off, "Do it.")], budget)
    assert on not in text or off in text


def test_what_the_client_sent_during_the_task_follows_the_task():
    typed = reminder("The user sent a new message while you were working:\nLeave the till alone.")
    transcript = transcript_of(
        [parts(CLAUDE, "Hi."), assistant("Hi."), user("Fix it."), *reading("a", 1), user(typed), *reading("b", 2)]
    )
    earlier, later = client_text(transcript, Cut(len(transcript) - 2, task=2), 1000)
    assert RULES in earlier and typed in later and typed not in earlier


def test_a_list_of_skills_is_replaced_only_by_a_list_of_the_same_names():
    def skills(*lines):
        return parts(reminder("These skills are available:\n" + "\n".join(lines)), "Go.")

    lists = [skills("- ship: Deploys.", "- snap: Copies."), skills("- lint: Checks."), skills("- lint: Fixes.")]
    text = kept([message for each in lists for message in (each, assistant("Done."))])
    assert all(line in text for line in ("ship: Deploys", "snap: Copies", "lint: Fixes")) and "Checks" not in text
