"""Opens the documents that the first release kept in Chroma."""

import asyncio
import shutil
import tarfile
from contextlib import AsyncExitStack, aclosing

import pytest

from context_mode.embeddings.embedders import Embedders
from context_mode.fallbacks import Fallbacks
from context_mode.knowledge.documents import Documents
from context_mode.migrations.passages import OLD_PREFIX, move_passages
from context_mode.storage import open_store
from context_mode.storage.vectors import VectorStore
from tests.formats import story
from tests.support.servers import ChromaServer, is_on_disk


@pytest.fixture
def data(tmp_path):
    with tarfile.open(story.FOLDER / "426ec8d-sqlite.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "data"


@pytest.fixture
async def opened(data):
    async def open_documents(chroma_url=None, store_folder=data):
        store = await stack.enter_async_context(aclosing(open_store(store_folder, None)))
        vectors = await stack.enter_async_context(aclosing(VectorStore(data, chroma_url)))
        await move_passages(store, vectors.passages)
        return Documents(store, vectors.passages, Embedders(None)), vectors

    async with AsyncExitStack() as stack:
        yield open_documents


async def assert_it_answers(documents):
    fallbacks = Fallbacks()
    found = await documents.search("default", ["default"], "When does the north gate close?", fallbacks=fallbacks)
    assert ([passage.text for passage in found], fallbacks) == ([story.DOCUMENT], set())


async def test_two_processes_may_move_a_folder_at_once_and_no_text_stays_in_chroma(opened, data):
    assert is_on_disk(data / "chroma", story.DOCUMENT) and is_on_disk(data / "chroma", story.RULE)
    for documents, _ in await asyncio.gather(opened(), opened()):
        await assert_it_answers(documents)
    for folder in (data / "chroma", data / "passage-vectors"):
        assert not is_on_disk(folder, story.DOCUMENT) and not is_on_disk(folder, story.RULE)


async def test_a_servers_old_collections_are_moved_and_dropped(opened, data):
    with ChromaServer() as server:
        server.kill()
        shutil.rmtree(server.folder / "data")
        shutil.move(data / "chroma", server.folder / "data")
        server.start()
        documents, vectors = await opened(server.url)
        await assert_it_answers(documents)
        assert await vectors.passages.chroma.collections(OLD_PREFIX) == []


async def test_a_start_with_the_wrong_store_destroys_nothing(opened, tmp_path):
    await opened(store_folder=tmp_path)
    documents, _ = await opened()
    await assert_it_answers(documents)
