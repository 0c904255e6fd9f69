"""Citations count their sources by place, so a fold must renumber them in both directions."""

import json

import pytest

from context_mode.formats import MESSAGES
from tests.support.conversations import assistant, small_talk, user
from tests.support.engines import in_process
from tests.support.loopback import Raw

ON = {"citations": {"enabled": True}}


def document(title):
    return {"type": "document", "title": title, "source": {"type": "text", "data": f"About {title}."}, **ON}


def found(title):
    result = {
        "type": "search_result",
        "title": title,
        "source": "s",
        "content": [{"type": "text", "text": title}],
        **ON,
    }
    return {"type": "tool_result", "tool_use_id": title, "content": [result]}


def citing(key, *indexes):
    return {"type": "text", "text": "So it says.", "citations": [{"type": "location", key: at} for at in indexes]}


@pytest.mark.parametrize(("source", "key"), [(document, "document_index"), (found, "search_result_index")])
def test_the_historys_citations_follow_their_source_or_go_with_it(source, key):
    replies = [assistant([citing(key, 0, 1), citing(key, 0)])]
    body = {"messages": [user([source("Lease")]), assistant("Read."), user([source("Insurance")]), *replies]}
    before = json.dumps(body)
    both, gone = MESSAGES.with_entries(body, MESSAGES.entries(body)[2:])["messages"][-1]["content"]
    assert (both, gone["text"], gone["citations"]) == (citing(key, 0), "So it says.", None)
    assert json.dumps(body) == before


@pytest.mark.parametrize("stream", [False, True])
async def test_a_replys_citation_counts_the_documents_that_the_client_sent(tmp_path, stream):
    def reply(call):
        titles = [part.get("title") for each in call.messages for part in each["content"] if "source" in part]
        assert "Lease" not in titles
        block = citing("document_index", titles.index("Insurance"))
        if not stream:
            return Raw(200, {"content": [block]})
        delta = {"type": "citations_delta", "citation": block["citations"][0]}
        events = [
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "message_stop"},
        ]
        return Raw(200, MESSAGES.replies.encoded(events), {"content-type": "text/event-stream"})

    question = user([document("Insurance"), {"type": "text", "text": "Are floods covered?"}])
    history = [user([document("Lease"), document("Deed")]), assistant("Read."), *small_talk(120), question]
    async with in_process(tmp_path, MESSAGES, mode="compressed", summary={"writer": "extractive"}) as proxy:
        proxy.server.script = reply
        _, answer = await proxy.send({"model": "claude-opus-5", "max_tokens": 9, "stream": stream, "messages": history})
    assert [each["document_index"] for each in answer.items[0]["content"][0]["citations"]] == [2] * (1 + stream)
