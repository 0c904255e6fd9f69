"""Tests when a conversation is compacted."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_mode.context.compaction import Compaction, modes
from context_mode.context.policy import Mode
from context_mode.costs.prices import Prices
from context_mode.errors import ContextLengthError
from tests.support.agents import called, reading
from tests.support.compacting import budget_of, compactions, prompt_for, step
from tests.support.conversations import assistant, exchange, small_talk, transcript_of, user
from tests.support.documents_in_chat import prose
from tests.support.model import structure_fault
from tests.support.strategies import histories, seeded


@seeded
@given(
    histories(), st.sampled_from([1024, 2048, 8192]), st.sampled_from([Mode.COMPRESSED, Mode.RETRIEVAL, Mode.HYBRID])
)
def test_any_valid_history_gives_a_valid_prompt_that_fits(history, window, mode):
    budget, standing = budget_of(window), None
    for stop in [len(history) // 2, len(history)]:
        if structure_fault(history[:stop]):
            continue
        try:
            standing = step(history[:stop], budget, standing, mode)
        except ContextLengthError:
            # Only a person's new message is refused, and only if it nearly fills the window alone.
            transcript = transcript_of(history[:stop])
            assert transcript.tokens(transcript.answered_length) > 0.85 * budget.room
            continue
        prompt = prompt_for(history[:stop], standing)
        assert structure_fault(prompt) is None
        assert transcript_of(prompt).tokens() <= budget.room


def test_a_compaction_falls_far_below_the_threshold():
    history, budget = [*small_talk(70), user("Go on.")], budget_of(8192)
    assert step(history, budget).tokens(transcript_of(history)) < 0.3 * 8192


def test_compactions_keep_their_distance_unless_the_request_would_not_fit():
    def gaps(words):
        history = [message for n in range(30) for message in exchange(f"Tell me more, part {n}.", "word " * words)]
        made = compactions(history, budget_of(8192, compaction={"threshold": 0.3}))
        return {(later.length - earlier.length) // 2 for earlier, later in pairwise(made)}

    assert min(gaps(700)) == 5
    assert max(gaps(2000)) < 5


@pytest.mark.parametrize(
    ("asked", "settings"),
    [
        ("Can I get a refund of $40?", {}),
        ("Is the recall notice out?", {"compaction": {"high_risk": ["Recall Notice"]}}),
    ],
)
def test_hybrid_mode_does_not_compact_in_high_risk_work_while_it_fits(asked, settings):
    budget, recent = budget_of(8192, **settings), [*exchange(asked), *exchange(asked), user(asked)]
    assert step([*small_talk(70), *recent], budget).cut.at == 0
    assert step([*small_talk(70), *recent], budget, mode=Mode.COMPRESSED).cut.at > 0
    assert step([*small_talk(110), *recent], budget).cut.at > 0


def test_the_last_four_messages_stay_whole_even_when_they_are_large():
    recent = [*exchange("First?", "word " * 1000), *exchange("Second?", "term " * 1000), user("Third?")]
    cut = step([*small_talk(30), *recent], budget_of(4096)).cut
    assert (cut.at, cut.excerpts) == (60, ())


def test_a_summary_is_asked_for_shortly_before_its_compaction_and_covers_it():
    history, budget = small_talk(120), budget_of(8192)
    first = compactions(history, budget)[0]

    def upcoming(length):
        return modes.upcoming_place(Mode.HYBRID, transcript_of(history[:length]), budget, modes.Keep(Compaction(), ""))

    assert upcoming(first.length - 21) is None
    assert upcoming(first.length - 3) <= first.cut.at <= first.length - 3


@pytest.mark.parametrize(
    "asked",
    [
        "Replace the match with $1 in this regex.",
        "Why does `echo $25` print nothing?",
        "What is this?\n```\nat shop.Cart$12.run(Cart.java:40)\nat shop.Cart$1.call(Cart.java:9)\n```",
    ],
)
def test_a_parameter_or_a_class_is_no_price(asked):
    assert step([*small_talk(70), user(asked)], budget_of(8192)).cut.at > 0


CACHED = Prices(read=0.1, write=1.25)
EARLY = {"compaction": {"early": 2000, "keep_last": 2}}


def task(name, files):
    return [user(f"Look over the {name} package."), *reading(name, files), assistant(f"The {name} package is sound.")]


def test_an_agent_is_compacted_when_the_person_speaks_and_not_soon_inside_a_task():
    made = compactions([*task("cart", 40), *task("till", 40)], budget_of(200_000, **EARLY), modes.Situation(CACHED))
    assert [(each.reason, each.cut.task) for each in made] == [("a task was finished", 0)]


def test_inside_a_task_it_is_compacted_once_reading_has_cost_more_than_a_rewrite():
    steps = [message for n in range(400) for message in called("Bash", {"command": f"make {n}"}, f"built {n} " * 60)]
    budget = budget_of(200_000, **EARLY)
    reasons = [
        step([user("Build all."), *steps[:stop]], budget, situation=modes.Situation(CACHED)).reason
        for stop in (100, 800)
    ]
    assert reasons == ["", "reading old steps had cost more than a rewrite"]


def test_a_chat_is_compacted_early_only_when_the_cache_is_cold():
    history, budget = [*small_talk(200), user("And then?")], budget_of(200_000, **EARLY)
    essays = [message | {"content": message["content"] * 3} for message in history]
    assert step(essays, budget, situation=modes.Situation(CACHED)).cut.at == 0
    assert step(essays, budget, situation=modes.Situation(CACHED, cold=True)).reason == "the cache had gone cold"
    assert step(essays, budget, situation=modes.Situation(None, cold=True)).cut.at == 0


def test_an_agent_is_compacted_early_from_half_the_size():
    history = [user("Tidy the till."), *reading("till", 40), assistant("Done."), user("Now the shelves.")]
    size, cold = transcript_of(history).tokens(), modes.Situation(CACHED, cold=True)
    assert step(history, budget_of(200_000, compaction={"early": 2 * size}), situation=cold).cut.at
    assert not step(history, budget_of(200_000, compaction={"early": 2 * size + 2}), situation=cold).cut.at


def test_a_compaction_that_was_made_for_another_question_brings_back_this_ones_document():
    offers = [f"Here is {name}.txt:\n\n{prose(name, 400)}" for name in ("alder", "birch", "cedar")]
    history = [*(message for offer in offers for message in exchange(offer)), *small_talk(4)]
    budget, standing = budget_of(transcript_of(history).tokens() * 3 // 5), None
    for name, position in (("cedar", 4), ("birch", 2), ("alder", 0)):
        standing = step([*history, user(f"Proofread {name}.txt.")], budget, standing)
        assert standing.cut.shows(position)


@pytest.mark.parametrize(
    ("asked", "stays"),
    [("Is the tone right?", True), ("Where did I park last week?", False), ("How many kites have I bought?", False)],
)
def test_in_a_small_window_a_paste_gives_way_only_to_a_question_about_the_past(asked, stays):
    history = [*small_talk(200), *exchange(prose("minutes", 200)), *small_talk(8, seed=1), user(asked)]
    assert step(history, budget_of(8192)).cut.shows(400) == stays
