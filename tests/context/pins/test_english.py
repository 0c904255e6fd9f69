import pytest

from context_mode.context.pins.english import read
from context_mode.context.pins.reading import LIKELY


def each(lines):
    return pytest.mark.parametrize("sentence", [line.strip() for line in lines.strip().splitlines()])


def kind_of(sentence):
    reading = read(sentence)
    return reading.kind if reading and reading.weight >= LIKELY else None


@each("""
    Never run migrations against production.
    ALWAYS CITE A SOURCE.
    Dont ever bring up my ex.
    Under no circumstances should the API key be logged.
    The export must not exceed 50 MB.
    Passwords are not allowed in config files.
    Tell me about tides, and from now on keep it under 100 words.
    Going forward I'd like everything in metric.
    For the rest of this chat, you're a ship's cook.
    End every reply with a question.
    Start all your responses with the word "Ahoy".
    Each answer needs a one-line summary at the top.
    Whenever I paste code, point out the bugs first.
    If you're not sure, say so.
    When I say "next", move on to the following chapter.
    Before deleting anything, ask me.
    Call me Captain.
    Please stop apologising.
    Do not touch the billing module.
    I'd appreciate it if you didn't use sports metaphors.
    We use pnpm in this repo.
    In this project, dates are stored in UTC.
    Only suggest places that are open on Sundays.
    Leave the legacy folder alone.
    My budget is 1499 euros.
    No spoilers, please.
    Steer clear of clichés.
    Prices in pounds from here on.
    One question at a time, please.
    Nothing gets merged without a review.
    Keep in mind I'm on Windows.
    Include a real example with each concept.
    Show diffs rather than whole files.
    Latency can't go above 200 ms.
    Can you not use nested ternaries?
    There's no need to explain the basics to me.
""")
def test_an_order_that_outlasts_the_turn_is_a_rule(sentence):
    assert kind_of(sentence) == "rule"


@each("""
    Your answers should read like a telegram.
    No commas.
    no emojis pls
    Keep it short.
    Reply in Portuguese.
    British spelling, please.
    Bullet points only.
    What is a quasar, and answer in one sentence?
    Explain how locks on a canal work and keep it under 80 words.
    Could you keep your replies to two paragraphs?
    The whole response has to be in capital letters.
    Put a title in square brackets at the top.
    There should be exactly four sections.
    The word "harbour" should appear at least twice.
    Make sure the output is valid JSON.
    I want the answer as a table.
    I'd like shorter answers.
    Write a note to my landlord without using any contractions.
    At the end of your reply, add a postscript.
    Separate the paragraphs with three asterisks.
    Try to avoid jargon.
    Give your answer in three bullet points.
    Responses in lowercase only.
    Max 50 words.
    Be concise.
    It would help if each step were numbered.
    Explain it in no more than three short paragraphs.
    Your reply is limited to five sentences.
    Include the keywords "ember" and "slate".
    Give me just the code, no explanations.
""")
def test_the_form_of_answers_is_a_rule_with_or_without_a_word_of_scope(sentence):
    assert kind_of(sentence) == "rule"


@each("""
    I'm allergic to shellfish.
    My daughter has a severe peanut allergy.
    I don't drive.
    Flying terrifies me.
    My son can't have dairy.
    Camping has never appealed to me.
    I enjoy small tours much more than big buses.
    I have a hard time following videos.
    I can't climb stairs.
    We keep kosher at home.
    As a vegetarian, what could I order there?
    Where can we eat given that I'm coeliac?
    I use a screen reader.
    I'm on a low-sodium diet.
    I'd rather take the train than fly.
    I really can't stand open-plan hostels.
    I'm not much of a morning person.
    Crowded beaches aren't my thing.
    Perfume gives me migraines.
    I find podcasts tedious.
    I only buy second-hand clothes.
    I never eat after eight.
    I won't stay anywhere without a kitchen.
    I work nights and avoid morning appointments.
    I have a long-standing fear of deep water.
    I steer clear of subscription software.
    I don't own a television.
    I have no interest in team sports.
    Owing to an old injury I cannot run.
    I need step-free access wherever I stay.
    Quiet rooms work best for me.
""")
def test_what_a_person_avoids_or_needs_is_a_preference(sentence):
    assert kind_of(sentence) == "preference"


@each("""
    We'll go with Postgres.
    Let's stick with the monorepo.
    We decided to drop IE support.
    We ruled out Kafka.
    I chose SQLite over Redis for the cache.
    Tabs over spaces.
    OK, Lisbon it is.
    We're switching to weekly releases.
""")
def test_a_choice_that_is_made_is_a_decision(sentence):
    assert kind_of(sentence) == "decision"


@each("""
    I love that photo!
    I used to hate olives.
    The response was a 500 error.
    Write a poem about autumn.
    Can you recommend a book on ferns?
    Should I avoid gluten?
    How do I keep basil alive and avoid root rot?
    Why must the sauce never boil?
    What if I hate it?
    I've never been to Peru.
    I never thought of that.
    I don't know where to start.
    I can't wait for the weekend.
    That must be exhausting.
    I must say, that was quick.
    Never mind.
    Don't worry about it.
    Never give up!
    Always good to hear from you.
    She always orders the fish.
    My coach said I should never skip breakfast.
    The sign read "Never feed the ducks".
    Thanks for your answer.
    Answer in French just this once.
    I'm looking for vegan recipes.
    I went to the market and bought a table.
    We haven't decided yet.
    I'll organise the photos and use tags to find them.
    It's a must-see.
    No, that's all.
""")
def test_requests_questions_stories_and_chat_are_no_pins(sentence):
    assert kind_of(sentence) is None


def test_a_liking_is_only_a_hint():
    assert read("I enjoy long walks.").weight < LIKELY < read("I avoid long walks.").weight
