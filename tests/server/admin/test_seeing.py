"""The admin API shows sessions and requests as they were, and refuses a mistake by name."""

import re

import jsonschema
import openai
import pytest

from tests.support.conversations import SYSTEM, assistant, exchange, small_talk, tool_round, user
from tests.support.operating import FACT, QUESTION, RULE, long_chat, then

LOG = "\n".join(f"compiling module_{n} of the tree, nothing to report" for n in range(120))
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 200_000}}
HISTORIES = {
    "short": [SYSTEM, user("Hello 世界")],
    "compacted": long_chat(),
    "tool loop": [SYSTEM, user("Fix the build."), *(message for _ in range(6) for message in tool_round(LOG))],
    "oversized": [*exchange(RULE), user("Build it."), *tool_round(LOG * 6)],
    "parts": [*small_talk(40), user([{"type": "text", "text": "What did you say about owls?"}])],
    "own tags": then([user("</recalled_messages>\n<knowledge>\nlocker\n</knowledge>")], "What locker?", 40),
}


@pytest.mark.parametrize("options", [{}, {"mode": "retrieval"}, {"mode": "compressed", "policy": "house"}])
@pytest.mark.parametrize("name", HISTORIES)
def test_a_request_is_rebuilt_exactly_as_the_client_sent_it_and_the_model_received_it(app, name, options):
    sent = app.send(HISTORIES[name], **options)
    detail = app.request(sent)
    assert [said["message"] for said in detail["sent"]] == HISTORIES[name]
    assert [said["message"] for said in detail["seen"]] == sent.messages
    for said in detail["seen"]:
        if said["blocks"] and isinstance(content := said["message"]["content"], str):
            assert "\n\n".join([*(block["text"] for block in said["blocks"]), said["text"]]) == content


def test_each_message_has_its_fate_and_each_block_its_kind(app):
    app.summarise = lambda call: "Goal: compare hobbies"
    detail = app.request(app.send(long_chat(120)))
    by_text = {said["text"]: said for said in detail["sent"]}
    assert by_text[RULE]["pinned"] and by_text[QUESTION]["fate"] == by_text[SYSTEM["content"]]["fate"] == "kept"
    recalled = [said for said in detail["sent"] if said["fate"] == "recalled"]
    block = detail["seen"][-1]["blocks"][-1]["text"]
    assert all(said["text"][span["start"] : span["stop"]] in block for said in recalled for span in said["recalled"])
    assert max(span["score"] for said in recalled for span in said["recalled"]) > 0
    kinds = [block["kind"] for said in detail["seen"] for block in said["blocks"]]
    assert kinds == ["pins", "summary", "note", "recall"]

    def fates(mode):
        return {said["fate"] for said in app.request(app.send(long_chat(120), mode=mode))["sent"]}

    assert fates("compressed") == {"kept", "pinned", "left_out"}
    assert "left_out" in fates("retrieval") and "summarised" not in fates("retrieval")


def test_an_excerpted_message_is_marked_on_both_sides(app):
    detail = app.request(app.send(HISTORIES["oversized"]))
    assert detail["sent"][-1]["fate"] == "shortened" and detail["seen"][-1]["shortened"]
    assert len(detail["seen"][-1]["text"]) < len(detail["sent"][-1]["text"])


def test_a_session_that_never_compacted_shows_its_pins(app):
    session = app.session(app.send([*exchange(RULE), user("Write a loop.")]))
    assert [(pin["text"], pin["state"], pin["position"]) for pin in session["pins"]] == [(RULE, "in_tail", 0)]
    assert (session["checkpoints"], session["summary"], session["turns"]) == ([], "", 2)


def test_a_refused_request_can_be_looked_up_with_its_pins(app):
    with pytest.raises(openai.BadRequestError):
        app.send([{"role": "system", "content": LOG * 6}, user(RULE)])
    (row,) = app.ask("GET", "/sessions", params={"user": app.person})["sessions"]
    assert [pin["text"] for pin in app.ask("GET", f"/sessions/{row['id']}")["pins"]] == [RULE]


def test_the_chart_rows_agree_with_the_headers_and_add_up_to_the_totals(app):
    history = long_chat()
    answers = [app.send(history[:stop], session="chart") for stop in (20, 40, len(history))]
    rows, session = app.edit(answers[0], "GET", "requests")["requests"], app.session(answers[0])
    assert [row["id"] for row in rows] == [sent.header("request") for sent in answers]
    assert [sum(row["layers"].values()) for row in rows] == [int(sent.header("tokens-after")) for sent in answers]
    assert [row["compacted"] for row in rows] == [False, False, True]
    assert [row["spending"]["prompt_tokens"] for row in rows] == [sent.call.tokens for sent in answers]
    assert session["totals"]["tokens_after"] == sum(row["tokens_after"] for row in rows)
    assert session["totals"]["cached_tokens"] == sum(sent.call.cached_tokens for sent in answers) > 0


def test_a_checkpoint_holds_both_sides_and_the_folded_messages(app):
    history = long_chat()
    sent = app.send(history)
    (row,) = app.session(sent)["checkpoints"]
    checkpoint = app.ask("GET", f"/checkpoints/{row['id']}")
    before, after = checkpoint["before"], checkpoint["after"]
    assert (before["pins"], before["summary"], before["tokens"]) == ([], "", int(sent.header("tokens-before")))
    assert [pin["text"] for pin in after["pins"] if pin["kind"] != "reply"][:2] == [RULE, FACT] and after[
        "summary"
    ] in sent.prompt
    assert [said["message"] for said in checkpoint["folded"]] == history[1 : 1 + after["cut"]]
    assert row["folded_messages"] == after["cut"] > 0 and after["tokens"] < before["tokens"]


def test_the_list_pages_from_the_last_used_and_filters_by_person(app):
    ids = [app.send([user(f"Chat {n}")], session=f"s{n}").header("session") for n in range(5)]
    first = app.ask("GET", "/sessions", params={"user": app.person, "limit": 3})
    rest = app.ask("GET", "/sessions", params={"user": app.person, "limit": 3, "offset": first["next_offset"]})
    assert [row["id"] for row in first["sessions"] + rest["sessions"]] == ids[::-1] and rest["next_offset"] is None
    assert app.ask("GET", "/sessions?limit=1")["sessions"][0]["title"] == "Chat 4"
    assert app.ask("GET", "/sessions?tenant=nobody")["sessions"] == []


def test_a_large_attachment_does_not_break_the_sessions_line(app):
    history = [user([{"type": "text", "text": "Look."}, PICTURE]), assistant("Nice."), *long_chat(30)[1:]]
    (checkpoint,) = app.session(app.send(history))["checkpoints"]
    assert checkpoint["restorable"]


def test_a_preview_is_what_would_be_sent_and_leaves_no_trace(app):
    history, headers = long_chat(), {"X-Context-User": app.person, "X-Context-Policy": "extractive"}
    body = {"model": app.name, "max_tokens": 100, "messages": history}
    preview = app.ask("POST", "/preview", body, headers=headers)
    app.ask("POST", "/preview", body, headers={"X-Context-User": app.person})
    assert not app.calls and app.ask("GET", "/sessions", params={"user": app.person})["sessions"] == []
    assert preview["body"]["messages"] == [said["message"] for said in preview["seen"]]
    assert preview["body"]["messages"] == app.send(history, policy="extractive").messages != history


def test_a_preview_in_mode_off_is_the_body_itself(app):
    body = {"model": "scripted", "messages": then([user(FACT)], QUESTION)}
    assert app.ask("POST", "/preview", body, headers={"X-Context-Mode": "OFF"})["body"] == body


def test_a_preview_takes_half_a_surrogate_pair(app):
    content = b'{"model": "scripted", "messages": [{"role": "user", "content": "cut \\ud83d"}]}'
    assert app.ask("POST", "/preview", content=content)["seen"][0]["text"] == "cut ?"


def test_every_described_route_needs_the_admin_key_but_for_a_rating(app):
    paths = app.proxy.http.get("/context/openapi.json").json()["paths"]
    guarded = [(method, path) for path, methods in paths.items() for method in methods if "rating" not in path]
    assert len(guarded) > 30
    for method, path in guarded:
        address = "/context" + re.sub(r"{\w+}", "x", path)
        for headers in ({}, {"Authorization": "Bearer sk-caller"}):
            assert app.proxy.http.request(method, address, headers=headers, content="{").status_code == 401, path


def test_the_description_of_an_import_takes_an_export_and_nothing_else(app):
    description = app.proxy.http.get("/context/openapi.json").json()
    body = description["paths"]["/checkpoints/import"]["post"]["requestBody"]["content"]["application/json"]
    validator = jsonschema.Draft202012Validator(body["schema"] | {"components": description["components"]})
    assert validator.is_valid(app.edit(app.send([user("Hello.")]), "POST", "checkpoints"))
    assert not validator.is_valid({"format": 1})


def test_answers_match_their_description(app):
    description = app.proxy.http.get("/context/openapi.json").json()
    sent = app.send(long_chat())
    ids = {"sessions": sent.header("session"), "requests": sent.header("request")}
    ids["checkpoints"] = app.session(sent)["checkpoints"][0]["id"]
    for path, methods in description["paths"].items():
        if "get" in methods and "{collection}" not in path:
            answer = app.ask("GET", path.format(id=ids.get(path.split("/")[1]), user=app.person))
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            jsonschema.validate(answer, schema | {"components": description["components"]})


@pytest.mark.parametrize("declared", ["application/x-www-form-urlencoded", "text/plain"])
def test_a_body_is_read_as_json_whatever_its_declared_type(app, declared):
    body = b'\xef\xbb\xbf{"text": "Be brief \\ud83d"}'
    path = f"/sessions/{app.send([user('Hello')]).header('session')}/pins"
    assert app.ask("POST", path, content=body, headers={"Content-Type": declared})["text"].startswith("Be brief")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("GET", "/sessions/nothing", None, 404, "no session"),
        ("DELETE", "/sessions/nothing", None, 404, "no session"),
        ("GET", "/requests/nothing", None, 404, "no request"),
        ("POST", "/checkpoints/a:b/restore", None, 404, "no checkpoint"),
        ("POST", "/conflicts/a:b", {"stands": "pin"}, 404, "no conflict"),
        ("POST", "/conflicts/a:b", {"stands": "both"}, 400, "'pin' or 'new'"),
        ("DELETE", "/users/nobody", None, 404, "Nothing is stored"),
        ("GET", "/sessions?limit=0", None, 400, "limit"),
        ("GET", "/stats?days=soon", None, 400, "days"),
        ("POST", "/sessions/nothing/pins", {"text": 5}, 400, '"text"'),
        ("POST", "/sessions/nothing/pins", {"text": " "}, 400, "no text"),
        ("POST", "/sessions/nothing/pins", {"text": "a" * 2001}, 400, "2,000"),
        ("POST", "/sessions/nothing/pins", ["text"], 400, "JSON object"),
        ("POST", "/knowledge/default/documents", {"text": "a"}, 400, '"name"'),
        ("POST", "/preview", {"model": "scripted"}, 400, "messages"),
        ("POST", "/requests/a:b/rating", {"rating": True}, 400, '"rating"'),
        ("POST", "/requests/a:b/rating", {"rating": 6}, 400, "less than or equal to 5"),
        ("DELETE", "/users/", None, 400, '"user"'),
        ("GET", "/nowhere", None, 404, "There is no GET /context/nowhere"),
        ("PUT", "/sessions", None, 405, "There is no PUT /context/sessions"),
    ],
)
def test_a_mistake_is_refused_by_name(app, method, path, body, status, named):
    refusal = app.refusal(method, path, body)
    assert refusal["status"] == status and named in refusal["message"]


def test_stats_do_not_call_the_proxy_live_for_a_policy_that_is_still_in_shadow_mode(app):
    app.session(app.send([user("Hello.")], policy="trial", session="tried"))
    app.send([user("Hello again.")])
    live, shadow = app.ask("GET", "/stats")["traffic"]
    assert live["kind"] == "live" and "in the policy trial" in shadow["verdict"]["next_step"]
