"""Documents and long-term rules, through the admin API."""

from urllib.parse import quote

from tests.support.conversations import user

RULE = "Always answer in British English."
MANUAL = {"name": "pumps/故障 100%.md", "text": "Fault E-4012 means that the pump is blocked. Rinse the filter."}
QUESTION = [user("What does fault E-4012 mean?")]


def rules_of(app):
    return app.ask("GET", f"/users/{app.person}/rules")["rules"]


def state_in(app, *projects):
    for project in projects:
        app.send([user(f"{RULE} This is about {project}.")], project=project)


def test_a_document_is_added_cited_replaced_and_removed(app):
    documents = "/knowledge/default/documents"
    assert app.ask("POST", documents, MANUAL)["passages"] == 1
    detail = app.request(sent := app.send(QUESTION))
    assert "Rinse the filter" in sent.prompt and detail["cited"][0]["document"] == MANUAL["name"]
    assert [block["kind"] for block in detail["seen"][0]["blocks"]] == ["knowledge"]
    app.ask("POST", documents, MANUAL | {"text": "Fault E-4012 means that the lid is open."})
    assert "lid is open" in app.send(QUESTION).prompt
    assert [document["name"] for document in app.ask("GET", documents)["documents"]] == [MANUAL["name"]]
    assert [(row["name"], row["documents"]) for row in app.ask("GET", "/knowledge")["collections"]] == [("default", 1)]
    app.ask("DELETE", f"{documents}/{quote(MANUAL['name'])}")
    assert app.send(QUESTION).messages == QUESTION


def test_another_tenants_documents_and_rules_are_not_seen(app):
    app.ask("POST", "/knowledge/default/documents?tenant=acme", MANUAL)
    app.ask("POST", f"/users/{app.person}/rules?tenant=acme", {"text": RULE})
    assert app.send(QUESTION).messages == QUESTION and rules_of(app) == []
    assert app.ask("GET", "/knowledge?tenant=acme")["collections"][0]["documents"] == 1


def test_a_rule_is_promoted_after_its_third_project_and_shown_to_nobody_else(app):
    state_in(app, "shop", "blog")
    assert rules_of(app) == []
    state_in(app, "game")
    assert [(rule["text"], rule["projects"]) for rule in rules_of(app)] == [(RULE, ["blog", "game", "shop"])]
    sent = app.send([user("Describe a harbour.")])
    assert RULE in sent.prompt and app.request(sent)["seen"][0]["blocks"][0]["kind"] == "rules"
    assert RULE not in app.send([user("Describe a harbour.")], user="somebody else").prompt


def test_a_project_is_counted_once_in_any_letter_case(app):
    state_in(app, "shop", "Shop", "SHOP", "blog")
    assert rules_of(app) == []
    state_in(app, "game")
    assert [project.lower() for project in rules_of(app)[0]["projects"]].count("shop") == 1


def test_a_removed_rule_does_not_come_back_at_its_next_mention(app):
    state_in(app, "shop", "blog", "game")
    app.ask("DELETE", f"/users/{app.person}/rules/{rules_of(app)[0]['id']}")
    state_in(app, "diary")
    assert rules_of(app) == [] and RULE not in app.send([user("Describe a harbour.")]).prompt


def test_a_rule_is_added_by_hand_for_a_person_of_any_name(app):
    person = f"team/王 {app.person}"
    rule = app.ask("POST", path := f"/users/{quote(person, safe='')}/rules", {"text": RULE})
    assert app.ask("POST", path, {"text": RULE}) == rule and app.ask("GET", path)["rules"] == [rule]
    assert RULE in app.send([user("Describe a harbour.")], body={"user": person}, user="").prompt
