"""What people work on reaches the model whole, in every format and in every mode that compacts."""

import openai
import pytest

from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, tool_round, user
from tests.support.documents_in_chat import program, prose, revised, table

AGREEMENT = prose("agreement", 110)
LONG_AGO = small_talk(90, seed=7)


def versions(text, count):
    found = [text]
    for seed in range(count - 1):
        found.append(revised(found[-1], seed))
    return found


def drafted(request, texts, again="Tighten it."):
    return [message for at, text in enumerate(texts) for message in exchange(again if at else request, text)]


CHAPTERS = {n: versions(f"# Chapter {n}\n\n{prose(n, 30)}", 3) for n in (1, 2, 3)}
NOVEL = [message for n, texts in CHAPTERS.items() for message in drafted(f"Write chapter {n}.", texts)]
SCRIPTS = [f"Here is report.py:\n```python\n{program(n)}```" for n in (24, 26, 28)]
LETTERS = versions(f"Dear Ms Okafor,\n\n{prose('letter', 35)}", 2)
JAPANESE = {n: versions(f"# 第{n}章\n\n{prose(f'章{n}', 30)}", 2) for n in "一二"}
EXPORTS = [f"Orders for {month}:\n{table(45).replace('ORD', month[:3].upper())}" for month in ("March", "April")]

POINTING = {
    "every deadline": (exchange(f"Here is our lease.\n\n{AGREEMENT}"), "List every deadline.", AGREEMENT),
    "in German": (exchange(f"Hier ist der Vertrag.\n\n{AGREEMENT}"), "Nenne alle Fristen im Vertrag.", AGREEMENT),
    "in Russian": (exchange(f"Вот договор.\n\n{AGREEMENT}"), "Перескажи договор.", AGREEMENT),
    "the final chapter": (NOVEL, "Show me chapter 2 as it now stands.", CHAPTERS[2][-1]),
    "a chapter in words": (NOVEL, "Print the latest version of chapter two.", CHAPTERS[2][-1]),
    "a numbered draft": (NOVEL, "What was the first draft of chapter 3 like?", CHAPTERS[3][0]),
    "a draft with its chapter's number": (NOVEL, "Bring back the second draft of chapter 2.", CHAPTERS[2][1]),
    "in Japanese": (
        [message for n, texts in JAPANESE.items() for message in drafted(f"第{n}章を書いて。", texts, "短くして。")],
        "第一章の最終版を見せて。",
        JAPANESE["一"][-1],
    ),
    "a file by name": (drafted("Write a report script.", SCRIPTS), "Give me all of report.py again.", SCRIPTS[-1]),
    "the version before": (
        drafted("Write a report script.", SCRIPTS),
        "Revert the script to the previous one.",
        SCRIPTS[1],
    ),
    "an untitled letter": (drafted("Write a cover letter.", LETTERS), "Make the letter more formal.", LETTERS[-1]),
    "by order": ([m for export in EXPORTS for m in exchange(export)], "Check the first file for typos.", EXPORTS[0]),
}


@pytest.mark.parametrize(("earlier", "asked", "meant"), POINTING.values(), ids=POINTING)
def test_a_request_gets_the_material_that_it_points_at(app, earlier, asked, meant):
    sent = app.send([SYSTEM, *earlier, *LONG_AGO, user(asked)])
    assert meant in sent.prompt and app.model.faults == []


@pytest.mark.parametrize("mode", ["full", "compressed", "retrieval", "hybrid"])
def test_every_mode_brings_back_the_newest_version_and_no_other(app, mode):
    prompt = app.send([SYSTEM, *NOVEL, *LONG_AGO, user("Show me chapter 2.")], mode=mode).prompt
    assert [text in prompt for text in CHAPTERS[2]] == [False, False, True]


def test_an_older_version_is_labelled_and_the_index_names_what_is_left_out(app):
    prompt = app.send([SYSTEM, *NOVEL, *LONG_AGO, user("Show me the first draft of chapter 3.")]).prompt
    assert '"Chapter 3", an OLDER version, 1 of 3; the newest is in message 18' in prompt
    index = app.send([SYSTEM, *NOVEL[-6:], *LONG_AGO, user("Name a comet.")]).prompt
    assert "newest of 3 versions in message 6, older ones in 2, 4): left out" in index


def test_a_table_that_nearly_fills_the_window_stays_while_the_talk_is_folded(app):
    export = f"Here is the export.\n{table(220)}"
    talk = [m for n in range(30) for m in exchange(f"Who placed ORD-{4000 + 7 * n}?", f"It was a buyer. {prose(n, 4)}")]
    sent = app.converse([SYSTEM, *exchange(export), *talk, user("Which buyer spent most?")])
    assert all(each.messages[1] == user(export) for each in sent)
    assert "left out" in sent[-1].prompt and app.model.faults == []


def test_two_documents_that_are_compared_both_stay(app):
    offers = [f"Offer from {name}:\n\n{prose(name, 90)}" for name in ("Alder", "Birch")]
    history = [
        SYSTEM,
        *small_talk(30),
        *exchange(offers[0]),
        *exchange(offers[1]),
        *small_talk(3),
        user("Which is fairer?"),
    ]
    assert all(offer in app.send(history).prompt for offer in offers)


def test_an_attachment_that_was_given_up_comes_back(app):
    file = {"type": "file", "file": {"filename": "boiler.pdf", "file_data": "data:application/pdf;base64,AA=="}}
    history = [SYSTEM, user([file]), assistant("Read."), *LONG_AGO]
    assert user([file]) not in app.send([*history, user("Name a comet.")]).messages
    assert user([file]) in app.send([*history, user("What pressure does boiler.pdf give?")]).messages


def test_a_page_that_a_tool_fetched_stays_while_it_is_talked_about(app):
    page = prose("page", 50)
    fetched = [
        user("Read this page."),
        *tool_round(page, name="fetch", arguments={"url": "example.com"}),
        assistant("Done."),
    ]
    assert page in app.send([SYSTEM, *fetched, *small_talk(35), user("Is it well written?")]).prompt


DUTCH = "Daar valt veel over te zeggen, want iedereen heeft zijn eigen gewoonten bij zulke dingen, vooral buiten. " * 3


@pytest.mark.parametrize(
    ("reply", "asked"),
    [
        (None, "Sum up how my project went."),
        (None, "What have we covered so far?"),
        (None, "请总结一下我们的对话。"),
        (DUTCH, "Vat alles kort samen."),
    ],
)
def test_a_request_about_everything_gets_a_history_that_fits_and_the_next_turn_is_small_again(app, reply, asked):
    talk = [m for n in range(38) for m in exchange(f"Hoe gaat stap {n}?", reply)] if reply else small_talk(34)
    history = [SYSTEM, *talk]
    ordinary = app.send([*history, user("Hoe gaat stap 3?")], mode="compressed")
    assert "left out" in ordinary.prompt
    assert app.send([*history, user(asked)], mode="compressed").messages == [*history, user(asked)]
    assert app.send([*history, user("Hoe gaat stap 3?")], mode="compressed").messages == ordinary.messages


@pytest.mark.parametrize("mode", ["compressed", "hybrid"])
def test_where_the_history_does_not_fit_it_gets_all_the_person_s_turns_and_a_full_window(app, mode):
    said = [f"On day {n} I moved the {prose(n, 1)}" for n in range(110)]
    history = [SYSTEM, *(m for n, text in enumerate(said) for m in exchange(text, prose(-n - 1, 12)))]
    sent = app.send([*history, user("In what order did I do things?")], mode=mode)
    assert all(text in sent.prompt for text in said)
    assert int(sent.header("tokens-after")) > 0.85 * app.model.window


@pytest.mark.parametrize(
    "asked", ["Add up the amount column.", "Which buyer spent the most?", "Translate this.", "¿Cuántos pedidos hay?"]
)
def test_a_message_that_cannot_fit_is_refused_if_its_request_needs_all_of_it(app, asked):
    with pytest.raises(openai.BadRequestError, match="a part of it would be wrong") as refused:
        app.send([SYSTEM, user(f"{asked}\n\n{table(600)}")])
    assert (refused.value.code, app.calls) == ("context_length_exceeded", [])


@pytest.mark.parametrize("asked", ["Who placed ORD-4321?", "Show the row for ORD-4321."])
def test_it_is_excerpted_for_a_request_that_picks_out_a_part(app, asked):
    assert "ORD-4321,buyer 22" in app.send([SYSTEM, user(f"{table(600)}\n\n{asked}")]).prompt
