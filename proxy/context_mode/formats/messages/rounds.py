"""Joins rounds in Messages. Blocks pass as they arrive, under new numbers."""

from collections.abc import Sequence

from context_mode.formats.answer import Answer
from context_mode.formats.events import as_count, as_object, as_objects, as_text, named_event
from context_mode.formats.message import Json
from context_mode.formats.messages.replies import REASONING_BLOCKS, MessagesReplies
from context_mode.formats.replies import Splice, Tool


class MessagesSplice(Splice):
    def __init__(self, hidden_tool: str) -> None:
        super().__init__(hidden_tool)
        self._has_hidden = False
        self._has_clients_call = False
        self._blocks_shown = 0
        self._numbers: dict[int | None, int] = {}
        """The client's number for each block of this round that it is shown."""
        self._frame: list[Json] = []
        """This round's events that are about the whole message."""
        self._closing: Json = {}

    @staticmethod
    def definition(tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}

    @staticmethod
    def takes_another_tool(body: Json) -> bool:
        """Takes the tool even where it cannot be called, since thinking is bound to the list of tools."""
        return as_object(body.get("tool_choice")).get("type") != "any"

    @staticmethod
    def continued(body: Json, answer: Answer, results: Sequence[str]) -> Json:
        pairs = zip(answer.calls, results, strict=True)
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": result} for call, result in pairs]
        # A model may write a blank text before its call, which the API would not take back.
        said = [block for block in answer.items[0]["content"] if as_text(block.get("text", "-")).strip()]
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": blocks}]
        return body | {"messages": [*body["messages"], *turns]}

    @staticmethod
    def without_calls(body: Json) -> Json:
        return body | {"tool_choice": {"type": "none"}}

    def whole(self) -> Json:
        blocks = (block for response in self._responses for block in as_objects(response.get("content")))
        content = list(filter(self._show, blocks))
        return self._finished(self._responses[-1]) | {"content": content} | self._usage("output_tokens")

    def passed(self, event: Json) -> bytes:
        kind = as_text(event.get("type"))
        if kind.startswith("message_"):
            self._frame.append(event)
            return self.encoded(event) if kind == "message_start" and not self._responses else b""
        if not kind.startswith("content_block_"):
            return self.encoded(event)
        index = as_count(event.get("index"))
        if kind == "content_block_start" and self._show(as_object(event.get("content_block"))):
            self._numbers[index] = self._blocks_shown
            self._blocks_shown += 1
        return self.encoded(event | {"index": self._numbers[index]}) if index in self._numbers else b""

    def end_round(self, answer: Answer) -> None:
        self.add(MessagesReplies().assembled(self._frame))
        self._closing = next((event for event in reversed(self._frame) if event["type"] == "message_delta"), {})
        self._frame = []
        self._numbers = {}

    def ending(self) -> bytes:
        delta = self._finished(as_object(self._closing.get("delta")))
        closing = self._closing | {"delta": delta} | self._usage("output_tokens")
        return named_event("message_delta", **closing) + named_event("message_stop")

    def _show(self, block: Json) -> bool:
        """Tells whether the client gets it. Each block is asked about once, in order."""
        if block.get("type") == "tool_use":
            is_hidden = block.get("name") == self._hidden_tool
            self._has_hidden |= is_hidden
            self._has_clients_call |= not is_hidden
            return not is_hidden
        return not (self._has_hidden and block.get("type") in REASONING_BLOCKS)

    def _finished(self, fields: Json) -> Json:
        awaits_nothing = fields.get("stop_reason") == "tool_use" and not self._has_clients_call
        return fields | {"stop_reason": "end_turn"} if awaits_nothing else fields
