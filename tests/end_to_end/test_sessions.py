import pytest

from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, user

PIN = "Address the customer as Captain."


def pin(app, sent):
    assert app.proxy.admin.post(f"/sessions/{sent.header('session')}/pins", json={"text": PIN}).is_success


def test_a_session_is_found_without_a_header_through_edits_and_forks(app):
    history = [SYSTEM, *small_talk(6)]
    sessions = {sent.header("session") for sent in app.converse(history)}
    regenerated, edited, forked = history[:-1], [*history[:-2], user("Other words.")], [*history[:7], user("Aside.")]
    sessions |= {app.send(messages).header("session") for messages in (regenerated, edited, forked)}
    assert len(sessions) == 1
    assert app.send([SYSTEM, *small_talk(6, seed=9)[:-1]]).header("session") not in sessions


@pytest.mark.parametrize("header", ["X-Context-Session", "X-OpenWebUI-Chat-Id", "x-litellm-session-id", "X-Session-Id"])
def test_a_clients_own_session_header_names_the_session(app, header):
    body = {"model": app.name, "messages": [user("Hello.")]}
    response = app.proxy.http.post("/v1/chat/completions", json=body, headers={header: app.name})
    assert response.headers["x-context-session"] == app.name


def test_any_name_gives_an_id_that_is_safe_in_a_url_and_can_be_sent_back(app):
    body = {"model": app.name, "messages": [user("Hello.")]}
    named = app.proxy.http.post("/v1/chat/completions", json=body, headers={"X-Context-Session": "工单 /7?".encode()})
    assert app.proxy.admin.get(f"/sessions/{named.headers['x-context-session']}").status_code == 200
    first = app.send([user("Hello.")], session="a/b").header("session")
    assert app.send([user("Hello.")], session=first).header("session") == first
    assert app.send([user("Hello.")], session=first, user="another").header("session") != first


def test_two_people_who_open_alike_never_share_a_pin(app):
    opening = [SYSTEM, user("hi")]
    app.send(opening)
    pin(app, app.send(opening))
    for reply in ("My parcel is late.", "I forgot my password."):
        assert PIN not in app.send([*opening, assistant("Noted."), user(reply)]).prompt


def test_different_answers_tell_apart_people_who_opened_alike(app):
    opening, sessions = [SYSTEM, user("hi")], {}
    for reply in ("Hello!", "Good day!"):
        app.answer = lambda call, reply=reply: reply
        sessions[reply] = app.send(opening)
    pin(app, sessions["Hello!"])
    for reply, opened in sessions.items():
        sent = app.send([*opening, assistant(reply), user("Go on.")])
        assert (sent.header("session"), PIN in sent.prompt) == (opened.header("session"), reply == "Hello!")


@pytest.mark.parametrize("appended", [False, True])
def test_a_request_for_a_title_does_not_disturb_the_session(app, appended):
    history = [SYSTEM, *small_talk(3), user("Go on.")]
    sent = app.send(history, session="titled")
    title = user("Generate a short title for this chat.")
    app.send([*history, assistant("Noted."), title] if appended else [user("Name this: comets")], session="titled")
    pin(app, sent)
    assert PIN in app.send([*history[:-1], *exchange("Go on."), user("More.")], session="titled").prompt
