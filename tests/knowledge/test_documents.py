"""Documents are added, found, replaced and removed, with a real store and a real Chroma."""

import asyncio
import itertools
from contextlib import aclosing
from uuid import uuid4

import numpy as np
import pytest

from context_mode.embeddings.embedders import Embedders
from context_mode.errors import EmbedderError, NotFoundError, RequestError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.knowledge import documents as documents_module
from context_mode.knowledge.catalogue import Collection
from context_mode.knowledge.documents import Documents
from context_mode.knowledge.records import MOST_CHARACTERS, CollectionInfo, ReembedProgress
from context_mode.storage import open_store
from context_mode.storage.vectors import VectorStore
from tests.support.handbook import ANSWERED, CHINESE, ENGLISH, UNRELATED
from tests.support.hub import saved_model
from tests.support.servers import ChromaServer, eventually, is_on_disk

WIFI = "The wifi password for guests is heron-42."


class Provider:
    """A hosted model to which, as to several real ones, even unrelated texts look alike."""

    def __init__(self):
        self.calls_left = 1000

    async def __call__(self, _, texts, caller):
        self.calls_left -= 1
        if self.calls_left < 0:
            raise ConnectionError
        return [[2, *self.topic(text)] for text in texts]

    def topic(self, text):
        seed = 0 if "wifi" in text or "无线" in text else list(text.encode())
        return np.random.default_rng(seed).normal(size=255) / 16


class Spy:
    def __init__(self, target):
        self.target, self.calls = target, []

    def __getattr__(self, name):
        self.calls.append(name)
        return getattr(self.target, name)


@pytest.fixture(scope="module")
def server():
    with ChromaServer() as running:
        yield running


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
async def parts(server, provider, tmp_path):
    embedders = Embedders(provider)
    async with aclosing(open_store(tmp_path, None)) as store, aclosing(VectorStore(tmp_path, server.url)) as vectors:
        yield store, vectors.passages, embedders


@pytest.fixture
def documents(parts):
    return Documents(*parts)


@pytest.fixture
def tenant():
    return uuid4().hex


async def texts(documents, tenant, question, **options):
    return [passage.text for passage in await documents.search(tenant, ["default"], question, **options)]


def editions(documents):
    return [(each.name, each.edition, each.embedder, each.added) for each in documents]


async def stored(parts, tenant, embedder="local"):
    query = np.ones(256, np.float32)
    return await parts[1].nearest(embedder, Collection(tenant, "default", embedder).id, query, 1000)


@pytest.mark.parametrize("filler", [0, 150])
async def test_questions_find_their_document_and_other_messages_find_nothing(documents, tenant, filler):
    log = "".join(f"# Entry {n}\nFault E-{4100 + n} was seen on machine {n}.\n" for n in range(filler))
    for name, text in (ENGLISH | CHINESE | ({"log.md": log} if log else {})).items():
        await documents.add(tenant, "default", name, text)
    found = {question: await documents.search(tenant, ["default"], question) for question in [*ANSWERED, *UNRELATED]}
    assert {question: passages[0].document for question, passages in found.items() if passages} == ANSWERED
    assert "pump is blocked" in found["What does E-4012 mean?"][0].text


@pytest.mark.parametrize(
    ("text", "question"), [(WIFI, "What's the wifi password?"), ("公司的报销上限是每月三千元。", "报销上限是多少？")]
)
async def test_a_collection_of_one_sentence_answers_only_its_own_question(documents, tenant, text, question):
    await documents.add(tenant, "default", "note.txt", text)
    assert await texts(documents, tenant, question) == [text]
    assert await texts(documents, tenant, "Some pasted log line. " * 50_000 + question) == [text]
    assert [message for message in UNRELATED if await texts(documents, tenant, message)] == []


async def test_with_no_documents_a_search_is_one_store_read(parts, tenant):
    store, vectors, embedders = map(Spy, parts)
    assert await Documents(store, vectors, embedders).search(tenant, ["default", "other"], "wifi password?") == []
    assert (store.calls, vectors.calls, embedders.calls) == (["fields"], [], [])


async def test_another_replica_sees_each_change_on_its_next_request(documents, parts, tenant):
    other, question = Documents(*parts), "What is the wifi password?"
    await documents.add(tenant, "default", "care.md", ENGLISH["care.md"])
    assert await texts(other, tenant, question) == []
    await documents.add(tenant, "default", "wifi.md", WIFI)
    assert await texts(other, tenant, question) == [WIFI]
    await documents.add(tenant, "default", "wifi.md", "The wifi password is now otter.")
    assert await texts(other, tenant, question) == ["The wifi password is now otter."]
    await documents.remove(tenant, "default", "wifi.md")
    assert await texts(other, tenant, question) == []
    assert len(await stored(parts, tenant)) == 1


async def test_a_search_that_races_a_replacement_gets_the_new_text(documents, parts, tenant):
    class ReplacedMidway(Spy):
        async def load(self, *arguments):
            del ReplacedMidway.load
            await documents.add(tenant, "default", "wifi.md", "The wifi password is otter.")
            return await self.target.load(*arguments)

    await documents.add(tenant, "default", "wifi.md", WIFI)
    racer = Documents(parts[0], ReplacedMidway(parts[1]), parts[2])
    assert await texts(racer, tenant, "wifi password?") == ["The wifi password is otter."]


async def test_documents_never_cross_tenants_or_collections(documents, tenant):
    await documents.add(tenant, "staff", "wifi.md", WIFI)
    await documents.add(f"{tenant}2", "default", "wifi.md", WIFI)
    await documents.add(tenant, "default", "wifi.md", "The wifi password is on the receipt.")
    assert await texts(documents, tenant, "wifi password for guests") == ["The wifi password is on the receipt."]
    both = await documents.search(tenant, ["default", "staff"], "wifi password for guests")
    assert [passage.collection for passage in both] == ["staff", "default"]


async def test_at_most_five_passages_come_and_each_text_only_once(documents, tenant):
    floors = "".join(f"# Floor {n}\nThe wifi password is on the door.\n" for n in range(9))
    for name in ("b.md", "a.md"):
        await documents.add(tenant, "default", name, floors)
    found = await documents.search(tenant, ["default"], "Where is the wifi password?")
    assert [passage.document for passage in found] == ["a.md"] * 5
    assert found == sorted(found, key=lambda passage: -passage.score)


async def test_documents_and_collections_are_listed_until_removed(documents, tenant):
    added = [await documents.add(tenant, "Manuals", name, "\ufeff# A\r\nOne.\r\n# B\r\nTwo.") for name in "ba"]
    assert editions(await documents.listed(tenant, "MANUALS")) == editions(added[::-1])
    assert await documents.collections(tenant) == [CollectionInfo("manuals", "local", 2, 4)]
    await asyncio.gather(*(documents.remove(tenant, "manuals", name) for name in "ab"))
    assert await documents.collections(tenant) == []
    with pytest.raises(NotFoundError, match="no document 'a'"):
        await documents.remove(tenant, "manuals", "a")


async def test_a_replacement_that_fails_halfway_keeps_the_old_document(documents, parts, provider, tenant):
    old = await documents.add(tenant, "default", "wifi.md", WIFI, "hosted")
    provider.calls_left = 4
    with pytest.raises(EmbedderError):
        await documents.add(tenant, "default", "wifi.md", "".join(f"# {n}\nText.\n" for n in range(300)))
    assert editions(await documents.listed(tenant, "default")) == editions([old])
    assert len(await stored(parts, tenant, "hosted")) == 1


async def test_a_collection_keeps_its_embedder_and_finds_by_meaning_alone(documents, tenant):
    await documents.add(tenant, "default", "note.md", WIFI, "hosted")
    assert (await documents.add(tenant, "default", "care.md", ENGLISH["care.md"])).embedder == "hosted"
    with pytest.raises(RequestError, match="uses the embedder 'hosted'"):
        await documents.add(tenant, "default", "other.md", "Text.", "local")
    assert await texts(documents, tenant, "无线网络怎么连？") == [WIFI]
    assert await texts(documents, tenant, "What is the capital of France?") == []


async def test_of_two_first_uploads_with_different_embedders_one_is_refused(documents, tenant):
    uploads = (documents.add(tenant, "default", embedder, WIFI, embedder) for embedder in ("local", "hosted"))
    outcomes = await asyncio.gather(*uploads, return_exceptions=True)
    assert sum(isinstance(outcome, RequestError) for outcome in outcomes) == 1


async def test_words_alone_answer_while_the_embedder_is_down(documents, provider, tenant):
    await documents.add(tenant, "default", "wifi.md", WIFI, "hosted")
    provider.calls_left, fallbacks = 0, Fallbacks()
    assert await texts(documents, tenant, "wifi password?", fallbacks=fallbacks) == [WIFI]
    assert fallbacks == {Fallback.EMBEDDER_FAILED}


async def test_words_alone_answer_after_chroma_is_emptied_until_the_collection_is_embedded_again(
    documents, server, tenant
):
    await documents.add(tenant, "default", "wifi.md", WIFI, "hosted")
    server.empty()
    fallbacks = Fallbacks()
    assert await texts(documents, tenant, "wifi password?", fallbacks=fallbacks) == [WIFI]
    assert await texts(documents, tenant, "无线网络怎么连？") == []
    assert fallbacks == {Fallback.VECTORS_UNAVAILABLE}
    await documents.reembed(tenant, "default", "hosted")
    assert await texts(documents, tenant, "无线网络怎么连？") == [WIFI]


async def test_adding_the_same_text_again_embeds_nothing(documents, provider, tenant):
    first = await documents.add(tenant, "default", "wifi.md", WIFI + "\n# Hours\nWe open at nine.", "hosted")
    calls_left = provider.calls_left
    second = await documents.add(tenant, "default", "wifi.md", WIFI + "\n# Hours\nWe open at nine.")
    assert (first.replaced, second.replaced, provider.calls_left) == (False, True, calls_left)
    assert await texts(documents, tenant, "无线网络怎么连？") == [WIFI]


async def test_the_text_of_a_removed_or_replaced_document_leaves_the_disk(documents, tenant, tmp_path):
    for name, word in {"a.md": "tangerine", "b.md": "zanzibar"}.items():
        await documents.add(tenant, "default", name, f"The {word} opens the safe.")
        assert is_on_disk(tmp_path, word)
    await documents.remove(tenant, "default", "a.md")
    await documents.add(tenant, "default", "b.md", WIFI)

    async def is_gone():
        return not (is_on_disk(tmp_path, "tangerine") or is_on_disk(tmp_path, "zanzibar"))

    await eventually(is_gone)


async def test_chroma_is_given_no_text_and_no_name(documents, server, tenant):
    await documents.add(tenant, "staff-only", "zanzibar.md", "The tangerine opens the safe.")
    assert not any(is_on_disk(server.folder, word) for word in ("tangerine", "zanzibar", "staff-only", tenant))


async def test_bad_input_is_refused_by_name_and_stores_nothing(documents, tenant):
    for param, *arguments in [
        ("collection", "a/b", "name", "Text."),
        ("collection", "", "name", "Text."),
        ("name", "default", " ", "Text."),
        ("name", "default", "two\nlines", "Text."),
        ("name", "default", "n" * 256, "Text."),
        ("text", "default", "name", " \n"),
        ("text", "default", "name", "x" * (MOST_CHARACTERS + 1)),
        ("text", "default", "name", "# a\n" * 30_000),
    ]:
        with pytest.raises(RequestError) as raised:
            await documents.add(tenant, *arguments)
        assert raised.value.param == param
    assert await documents.collections(tenant) == []


async def test_offline_a_new_collection_gets_the_static_embedder_and_says_so(documents, tenant):
    first, second = [await documents.add(tenant, "default", name, WIFI) for name in "ab"]
    assert (first.embedder, second.embedder, second.warnings) == ("local", "local", [])
    assert "knowledge reembed" in first.warnings[0]


async def test_a_follow_up_keeps_its_subject_and_a_pleasantry_does_not(documents, tenant):
    for name, text in ENGLISH.items():
        await documents.add(tenant, "default", name, text)
    before = "Do you have express delivery?"
    assert "$14" in (await texts(documents, tenant, "How much?", before=before))[0]
    for message in (
        "Have a great day",
        "How are you?",
        "How are you today?",
        "Hey, how's it going this morning?",
        "¿Cómo estás hoy?",
        "Thanks for the support!",
    ):
        assert await texts(documents, tenant, message, before=before) == []


@pytest.mark.parametrize("question", ["What is the price of the {}?", "how heavy is the {}"])
async def test_every_product_of_a_long_table_is_found_with_the_column_names(documents, tenant, question):
    words = (["Heron", "Otter", "Alpine", "Willow"], ["Kettle", "Desk Lamp", "Tent"], ["", "Mini", "Pro", "2"])
    names = sorted((" ".join(name).strip() for name in itertools.product(*words)), key=lambda name: name[::-1])
    head = "| Product | Note | Weight | Price |"
    rows = {name: f"| {name} | sold singly or by the dozen | {n % 7} kg | ${n * 3} |" for n, name in enumerate(names)}
    await documents.add(tenant, "default", "shop.md", "\n".join([head, "|-|-|-|-|", *rows.values()]))
    for name, row in rows.items():
        best, *_ = await texts(documents, tenant, question.format(name))
        assert best.startswith(head) and row in best
    assert [message for message in UNRELATED if await texts(documents, tenant, message)] == []


async def test_a_collection_moves_to_another_embedder_and_answers_throughout(
    documents, parts, tenant, tmp_path, monkeypatch
):
    monkeypatch.setattr(documents_module, "REEMBED_STEP", 1)
    model, other = saved_model(tmp_path / "model"), Documents(*parts)
    for name, text in {"a.md": "Descale the kettle.", "b.md": "Refunds take a week.", "c.md": WIFI}.items():
        await documents.add(tenant, "default", name, text)
    assert [(await documents.reembed(tenant, "default", model)).done for _ in range(2)] == [1, 2]
    assert await texts(other, tenant, "What is the wifi password?") == [WIFI]
    assert await texts(other, tenant, "Wo bleibt mein Geld?") == []
    await documents.remove(tenant, "default", "a.md")
    assert await other.reembed(tenant, "default", model) == ReembedProgress("default", model, 2, 2)
    assert await texts(documents, tenant, "Wo bleibt mein Geld?") == ["Refunds take a week."]
    assert await stored(parts, tenant) == []
    assert len(await parts[1].nearest(model, Collection(tenant, "default", model).id, np.ones(4, "f"), 9)) == 2
    assert model in await documents.embedders()


async def test_a_move_that_fails_leaves_the_collection_as_it_was(documents, provider, tenant):
    added = await documents.add(tenant, "default", "wifi.md", WIFI)
    provider.calls_left = 0
    with pytest.raises(EmbedderError):
        await documents.reembed(tenant, "default", "hosted")
    assert editions(await documents.listed(tenant, "default")) == editions([added])
    assert await texts(documents, tenant, "What is the wifi password?") == [WIFI]
    with pytest.raises(NotFoundError, match="no collection 'other'"):
        await documents.reembed(tenant, "other")
