"""What a turn reads, writes and tokenises, counted in an engine in this process."""

import threading

import pytest
import tiktoken

from context_mode.errors import RequestError
from context_mode.formats import CHAT
from context_mode.sessions.histories import HistoryPart
from context_mode.storage.store import Put, PutFields, with_lifetimes
from context_mode.upstream.tokenizers import _count
from tests.support.conversations import SYSTEM, assistant, exchange, own_talk, user
from tests.support.engines import in_process
from tests.support.servers import is_on_disk

SECRET = "Never tell anybody that the vault opens with zq7741."


def body(*messages):
    return {"model": "scripted", "messages": messages, "max_tokens": 100}


class Traffic:
    """Counts what goes to and from an engine's store."""

    def __init__(self, store, monkeypatch):
        self.writes, self.read = [], 0
        apply, fields = store.apply, store.fields

        async def counted_apply(changes, ttl, *unless):
            plain = [change for change, _ in with_lifetimes(changes, ttl)]
            values = [each.value for each in plain if isinstance(each, Put)]
            values += [value for each in plain if isinstance(each, PutFields) for value in each.fields.values()]
            self.writes.append(sum(map(len, values)))
            return await apply(changes, ttl, *unless)

        async def counted_fields(*arguments):
            found = await fields(*arguments)
            self.read += sum(map(len, found.values()))
            return found

        monkeypatch.setattr(store, "apply", counted_apply)
        monkeypatch.setattr(store, "fields", counted_fields)


@pytest.mark.parametrize("session", ["", "named"])
async def test_a_short_request_is_recorded_in_one_small_write(tmp_path, monkeypatch, session):
    async with in_process(tmp_path, CHAT) as proxy:
        traffic, history = Traffic(proxy.engine.resources.store, monkeypatch), [SYSTEM]
        for question in ("Hello.", "Where do swallows nest?", "And swifts?"):
            await proxy.send(body(*history, user(question)), session=session, person="ann")
            history += exchange(question)
    assert len(traffic.writes) == 3
    assert max(traffic.writes) < 3000


async def test_a_stored_turn_reads_and_writes_only_what_is_new(tmp_path, monkeypatch):
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    opening = [user([{"type": "text", "text": "My boat."}, photo]), assistant("Fine."), *own_talk(600, "ann")]
    async with in_process(tmp_path, CHAT, 1_000_000, mode="full", memory={"whole_history": True}) as proxy:
        await proxy.send(body(*opening, user("Go on.")))
        for question in ("One.", "Two."):
            await proxy.send(body(user(question)), history_part=HistoryPart.STORED)
        traffic = Traffic(proxy.engine.resources.store, monkeypatch)
        await proxy.send(body(user("Three.")), history_part=HistoryPart.STORED)
        assert proxy.server.calls[-1].messages[: len(opening)] == opening
    assert sum(traffic.writes) < 5000
    assert traffic.read < 5000


@pytest.mark.parametrize("mode", ["hybrid", "compressed", "retrieval", "full"])
async def test_a_warm_turn_tokenises_only_what_is_new(tmp_path, monkeypatch, mode):
    history, tokenised, encode = [SYSTEM, *own_talk(600, mode)], [], tiktoken.Encoding.encode_ordinary
    async with in_process(tmp_path, CHAT, mode=mode) as proxy:
        # The scripted server counts in this process too, but on a thread of its own.
        def counted(encoding, text):
            tokenised.extend([text] * (threading.current_thread() is not proxy.server._thread))
            return encode(encoding, text)

        monkeypatch.setattr(tiktoken.Encoding, "encode_ordinary", counted)
        sizes = []
        for question in ("Where do owls nest?", "And what of comets?", "Thanks, go on."):
            # Otherwise the tokenizer's own small cache would hide a history that is counted again.
            _count.cache_clear()
            tokenised.clear()
            await proxy.send(body(*history, user(question)))
            history += exchange(question)
            sizes.append(sum(map(len, tokenised)))
    assert sizes[0] > 200_000
    # Beside the new messages, it counts the passages that recall weighs for the new question.
    assert max(sizes[1:]) < sizes[0] / 10


async def test_retention_0_compacts_and_leaves_no_text_on_disk(tmp_path):
    history = [SYSTEM, *exchange(SECRET), *own_talk(60, "zq")]
    async with in_process(tmp_path, CHAT, retention=0) as proxy:
        proxy.server.script = lambda call: f"Confirmed facts:\n- {SECRET}"
        completions = []
        for question in ("Go on, zq.", "More, zq."):
            completion, _ = await proxy.send(body(*history, user(question)), session="", person="zqann", project="zq")
            completions.append(completion)
            history += exchange(question, proxy.server.script(None))
        assert SECRET in proxy.server.calls[-1].text
        assert [each.prepared.compacted for each in completions] == [True, False]
        assert len({each.turn.session.id for each in completions}) == 1
        stored = await proxy.engine.resources.store.scan("")
        assert {key.partition(":")[0] for key in stored} <= {"totals", "migration", "limits"}
        assert any(key.startswith("totals:") for key in stored)
        assert not any(is_on_disk(tmp_path, text) for text in ("zq7741", "zqann", "Writers on"))


async def test_retention_0_also_holds_in_a_policy_that_inherits_it(tmp_path):
    async with in_process(tmp_path, CHAT, retention=0) as proxy:
        await proxy.send(body(user(SECRET)), policy="memory", person="ann")
        with pytest.raises(RequestError, match="retention above 0"):
            await proxy.send(body(user(SECRET)), policy="memory", history_part=HistoryPart.STORED)
        assert not is_on_disk(tmp_path, "zq7741")
