"""Each product's export gives what was said on its current branch."""

import json
from datetime import UTC, datetime
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from context_mode.errors import ConfigError
from context_mode.exports.chats import chat_of, read_chats
from tests.support.exports import CURRENT, NODES, START, chatgpt, claude, open_webui, zipped


def texts(record):
    return [message["content"] for message in chat_of(record).messages]


@pytest.mark.parametrize(("export", "product"), [(chatgpt, "ChatGPT"), (claude, "Claude"), (open_webui, "Open WebUI")])
def test_an_export_gives_its_current_branch_with_id_title_and_dates(tmp_path, export, product):
    (tmp_path / "any name").write_text(json.dumps([export(), export("second")]))
    chat, second = read_chats(tmp_path / "any name")
    assert (chat.product, chat.id, chat.title, second.id) == (product, "ferry", "Ferries", "second")
    assert chat.messages == CURRENT
    assert chat.created == chat.said[0].time == datetime.fromtimestamp(START, UTC)
    assert chat.updated == datetime.fromtimestamp(START + 60, UTC)


@pytest.mark.parametrize("export", [chatgpt, claude, open_webui])
def test_a_role_or_type_in_another_case_or_with_spaces_loses_no_message(export):
    written = json.dumps(export())
    for word in ("text", "user", "assistant", "all"):
        written = written.replace(f': "{word}"', f': " {word.title()} "')
    assert chat_of(json.loads(written)).messages == CURRENT


def test_a_zip_gives_all_its_parts_and_passes_over_its_other_files(tmp_path):
    members = {
        "conversations-001.json": [chatgpt("b")],
        "conversations-000.json": [chatgpt("a"), chatgpt("empty", [])],
        "user.json": {"email": "someone@example.com"},
        "message_feedback.json": [],
        "chat.html": b"<html>",
        "__MACOSX/._conversations-000.json": b"\x00\x05\xff",
    }
    assert [chat.id for chat in read_chats(zipped(tmp_path / "export.ZIP", members))] == ["a", "b"]
    assert [chat.id for chat in read_chats(tmp_path)] == ["a", "b"]


def test_chatgpt_keeps_what_was_shown_and_the_custom_instructions():
    def node(role, content, **fields):
        return {"author": {"role": role}, "content": content} | fields

    hidden = {"metadata": {"is_visually_hidden_from_conversation": True}}
    picture = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://x"}
    messages = [
        node("system", {"parts": [""]}, **hidden),
        node("user", {"content_type": "user_editable_context", "user_instructions": "Be brief."}, **hidden),
        node("user", {"content_type": "multimodal_text", "parts": [picture, "Which bird is it?"]}),
        node("assistant", {"content_type": "thoughts", "thoughts": [{"content": "A wader."}]}),
        node("assistant", {"parts": ["I will look."]}),
        node("assistant", {"parts": ["search(wader)"]}, recipient="web"),
        node("tool", {"parts": ["Ten pages."]}),
        node("assistant", {"parts": ["A dunlin. \ue200cite\ue202turn0search1\ue201"]}),
        node(
            "user",
            {"content_type": "multimodal_text", "parts": [{"content_type": "audio_transcription", "text": "Ta"}]},
        ),
    ]
    mapping = {str(at): {"parent": str(at - 1), "message": message} for at, message in enumerate(messages)}
    assert texts({"title": None, "mapping": mapping}) == [
        "Be brief.",
        "[attached: image]\n\nWhich bird is it?",
        "I will look.\n\nA dunlin.",
        "Ta",
    ]


def test_claude_keeps_attached_text_and_leaves_out_reasoning_and_tools():
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use"}, {"type": "text", "text": "It is due."}]
    file = {"file_name": "bill.txt", "extracted_content": "Pay by May."}
    messages = [
        {"sender": "human", "text": "Read it.", "attachments": [file], "files": [{"file_name": "bill.txt"}]},
        {"sender": "assistant", "text": "Hm. It is due.", "content": blocks},
    ]
    quoted = '<document name="bill.txt">\nPay by May.\n</document>\n\nRead it.'
    assert texts({"chat_messages": messages}) == [quoted, "It is due."]


def test_open_webui_is_read_unwrapped_and_without_its_folded_boxes():
    chat = open_webui()["chat"] | {"params": {"system": "Be brief."}}
    replies = chat["history"]["messages"]
    replies["a1"]["content"] = '<details type="reasoning" done="true">\n> Hm.\n</details>\nThe one from Schaprode.'
    items = [{"type": "reasoning", "content": [{"text": "Hm."}]}, {"content": [{"text": "Yes, for 9 euros."}]}]
    replies["a2"] |= {"content": "", "output": [{"type": "function_call_output", "output": "9"}, *items]}
    assert chat_of(chat).messages == [{"role": "system", "content": "Be brief."}, *CURRENT]


def test_a_chat_with_no_id_gets_one_that_lasts_as_it_grows():
    assert chat_of(chatgpt("", NODES[:2])).id == chat_of(chatgpt("")).id != chat_of(chatgpt("", NODES[2:4])).id


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([chatgpt(), {"messages": CURRENT}], "item 2: this is not an exported conversation. Give the zip"),
        ([], "holds no exported conversation"),
        ([claude() | {"created_at": "soon"}], "item 1: created_at: must be a valid datetime"),
        ([{"chat_messages": [{"sender": "guest"}]}], r"chat_messages\[0\].sender: must be 'human'"),
        ([{"chat_messages": [{"text": "Hi"}]}], "item 1: a message does not say who wrote it"),
        ([chatgpt(nodes=[("a2", "b", "user", "Hi"), ("b", "a2", "assistant", "Ho")])], "among its own parents"),
    ],
)
def test_a_file_that_is_no_export_says_why(tmp_path, records, cause):
    (tmp_path / "file.json").write_text(json.dumps(records))
    with pytest.raises(ConfigError, match=cause):
        list(read_chats(tmp_path / "file.json"))


def test_a_zip_that_is_cut_off_or_would_unpack_beyond_reason_is_refused_unread(tmp_path):
    with ZipFile(path := tmp_path / "export.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", b"[" + b"0," * (9 << 20))
    with pytest.raises(ConfigError, match=r"export\.zip/conversations\.json would unpack from .* to 18,874,369 bytes"):
        list(read_chats(path))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ConfigError, match=r"export\.zip cannot be read"):
        list(read_chats(path))
