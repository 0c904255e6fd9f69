"""A proxy with client keys, in front of models that speak Messages and Responses."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.anthropic import ScriptedAnthropic
from tests.support.app import USELESS_SUMMARY
from tests.support.browser import inspector, press, region, title_of, visit
from tests.support.conversations import exchange, small_talk
from tests.support.gateways import entry, routes_file
from tests.support.operating import ESSAY, Operator
from tests.support.proxy import Proxy
from tests.support.responses import ScriptedResponses
from tests.support.talks import TALKS

WINDOW = 8192
KEYS = {"acme": "key-acme-0123456789", "zenith": "key-zenith-0123456789"}
MODELS = {"messages": "claude-opus-5-5", "responses": "gpt-5.6"}
RETURNS = "Unused kettles can be sent back within 30 days."
HERON = "The heron landed on the old mill at dusk."


def reasoned(call):
    said = "Noted." if "You serve" in call.text else USELESS_SUMMARY
    return {"role": "assistant", "content": said, "reasoning_content": f"Thought {call.number}."}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    keys = folder / "keys.yaml"
    keys.write_text(json.dumps({"keys": [{"key": key, "tenant": tenant} for tenant, key in KEYS.items()]}))
    with ScriptedAnthropic(WINDOW, script=reasoned) as claude, ScriptedResponses(WINDOW, script=reasoned) as gpt:
        stated = {"max_input_tokens": WINDOW}
        routes = routes_file(
            folder,
            entry("claude-*", "anthropic/claude-*", stated, api_base=claude.url, api_key=claude.key),
            entry("gpt-*", "openai/gpt-*", stated, api_base=gpt.url, api_key="none"),
        )
        with Proxy(folder, "--routes", routes, "--keys", keys) as proxy:
            yield proxy, gpt


@pytest.fixture(scope="module")
def tab(browser, keyed):
    with inspector(browser, keyed[0], refusals=True) as opened:
        yield opened


@pytest.fixture
def app(keyed):
    operator = Operator(*keyed)
    operator.model.script = reasoned
    return operator


def talk_in(app, format_name, tenant="acme", **options):
    system = f"You serve {app.person}."
    return TALKS[format_name](app.proxy, model=MODELS[format_name], system=system, key=KEYS[tenant], **options)


def open_knowledge(page, tenant):
    visit(page, "stats")
    page.goto(f"/ui#/knowledge?tenant={tenant}")
    expect(page.get_by_label("Tenant")).to_have_value(tenant)


def type_document(page, name, collection="default"):
    form = region(page, "Add a document")
    for label, value in [("Name", name), ("Collection", collection), ("Text", RETURNS)]:
        form.get_by_label(label).fill(value)


def test_a_document_goes_to_the_tenant_that_the_page_names(page, app):
    visit(page, "knowledge")
    expect(region(page, "Choose a tenant").get_by_role("link")).to_have_text(list(KEYS))
    page.get_by_role("link", name="acme").click()
    page.get_by_role("combobox", name="Tenant").select_option("zenith")
    expect(region(page, "Add a document")).to_contain_text("To the tenant zenith")
    type_document(page, "returns.md")
    press(page, "Add document")
    expect(region(page, "Documents")).to_contain_text("returns.md")
    for tenant in KEYS:
        talk_in(app, "responses", tenant).say("Can unused kettles be sent back?")
        assert (RETURNS in app.model.calls[-1].text) == (tenant == "zenith")


@pytest.mark.parametrize(
    ("tenant", "collection", "warning"),
    [
        ("acne", "default", "No client key belongs to the tenant 'acne'"),
        ("acme", "manuals", "No policy of this tenant searches the collection 'manuals'"),
    ],
)
def test_a_document_that_nobody_will_get_is_added_with_a_warning(page, app, tmp_path, tenant, collection, warning):
    open_knowledge(page, tenant)
    type_document(page, "unread.md", collection)
    press(page, "Add document")
    expect(page.locator("#toast .warning")).to_contain_text(warning)
    expect(region(page, "Documents").get_by_role("row", name="unread.md")).to_contain_text("Never searched")
    (file := tmp_path / "unread.md").write_text(RETURNS)
    assert warning in app.run("knowledge", "add", file, "--tenant", tenant, "-c", collection).stdout


def test_a_file_is_uploaded_read_and_tried_with_a_question(page, app):
    def upload(name, content):
        with page.expect_file_chooser() as chooser:
            press(page, "Upload a file")
        chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})

    question, fault = "What does fault E-4012 mean?", "E-4012 means that the pump is blocked."
    open_knowledge(page, "acme")
    upload("scan.pdf", b"not a PDF")
    expect(page.locator("#toast .problem")).to_contain_text("scan.pdf is not a readable PDF")
    upload("faults #1.html", f"<h1>Faults</h1><script>unseen()</script><p>{fault}</p>".encode())
    region(page, "Documents").get_by_role("link", name="faults #1.html").click()
    expect(title_of(page)).to_have_text("faults #1.html")
    expect(region(page, "Passages").get_by_role("article")).to_have_text([f"Faults {fault}"])
    page.go_back()
    page.get_by_label("Question", exact=True).fill(question)
    press(page, "Try")
    expect(region(page, "Try a question").get_by_role("article")).to_contain_text([fault])
    assert fault in app.run("knowledge", "ask", question, "--tenant", "acme").stdout
    assert fault in app.run("knowledge", "show", "faults #1.html", "--tenant", "acme").stdout


@pytest.mark.parametrize("format_name", MODELS)
def test_a_block_that_stays_and_reasoning_that_is_left_out_are_named(page, app, format_name):
    talk = talk_in(app, format_name, mode="retrieval", user=app.person)
    talk.recall([*exchange("Where did the heron land?", f"{HERON} {ESSAY}"), *small_talk(70)])
    talk.say("Where did you say the heron landed?")
    visit(page, "requests", talk.say("Translate 'quark'.").header("request"))
    expect(page.locator(".block").filter(has_text=HERON)).to_contain_text("kept since")
    expect(page.locator(".client").get_by_text("Left out", exact=False).first).to_be_visible()
    expect(region(page, "Messages").locator(".actions").first).to_contain_text("Recalled")

    app.edit(talk.heard, "POST", "pins", {"text": "Be brief."})
    visit(page, "requests", talk.say("Thanks.").header("request"))
    expect(page.get_by_text("Its thinking is left out").last).to_be_visible()


def test_an_item_that_outlives_a_cut_is_shown_as_such_and_the_download_is_what_was_sent(page, app):
    talk = talk_in(app, "responses", mode="compressed")
    talk.recall([{"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}, *small_talk(70)])
    visit(page, "requests", talk.say("Thanks.").header("request"))
    expect(page.locator(".client").first).to_contain_text("You serve")
    expect(page.locator(".client").nth(1)).to_contain_text("are still sent")
    expect(page.locator(".model").nth(1)).to_contain_text("cmp_1")
    with page.expect_download() as download:
        press(page, "Download prompt")
    items = json.loads(download.value.path().read_text("utf-8"))[1:]
    sent = app.model.calls[-1].body["input"]
    assert items[0] == sent[0] and [item.get("role") for item in items] == [item.get("role") for item in sent]


def follow_menu(page, name):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()
    expect(title_of(page)).to_have_text(name)


def test_the_tenant_stays_from_page_to_page(page):
    visit(page, "sessions")
    page.get_by_label("Tenant").select_option("zenith")
    expect(page.get_by_role("link", name="Memory")).to_have_attribute("href", "#/memory?tenant=zenith")
    for name in ("Knowledge", "Memory", "Sessions"):
        follow_menu(page, name)
        expect(page.get_by_label("Tenant").first).to_have_value("zenith")
    follow_menu(page, "Stats")
    follow_menu(page, "Memory")
    expect(page.get_by_label("Tenant").first).to_have_value("zenith")


def test_a_draft_stays_with_the_tenant_that_it_was_typed_for(page):
    page.goto("/ui#/knowledge?tenant=acme")
    form = region(page, "Add a document")
    form.get_by_label("Text").fill("For Acme alone")
    for tenant, draft in [("zenith", ""), ("acme", "For Acme alone")]:
        page.get_by_label("Tenant").first.select_option(tenant)
        expect(form).to_contain_text(f"To the tenant {tenant}")
        expect(form.get_by_label("Text")).to_have_value(draft)
