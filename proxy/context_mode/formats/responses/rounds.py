"""Rounds in Responses.

The API refuses a reasoning item without the item that followed it, and that item's id without its reasoning. So
reasoning waits until its follower is known, and an item that has lost its reasoning gets an id that is nobody's.
"""

from collections.abc import Sequence
from dataclasses import asdict

from context_mode.formats.answer import Answer
from context_mode.formats.events import as_object, as_objects, as_text
from context_mode.formats.message import Json, digest_of
from context_mode.formats.replies import Splice, Tool
from context_mode.formats.responses.replies import LAST_EVENTS


class ResponsesSplice(Splice):
    def __init__(self, hidden_tool: str) -> None:
        super().__init__(hidden_tool)
        self._has_hidden = False
        self._events_shown = 0
        self._items_shown = 0
        self._last: Json = {}
        self._begin_round()

    def _begin_round(self) -> None:
        self._numbers: dict[str, int | None] = {}
        """The client's number for each item of this round. None for one that is left out, or waits."""
        self._waiting: list[Json] = []
        """The events of reasoning whose follower is not known yet."""
        self._lost_reasoning = False
        self._new_ids: dict[str, str] = {}

    @staticmethod
    def definition(tool: Tool) -> Json:
        return {"type": "function", **asdict(tool), "strict": False}

    @staticmethod
    def takes_another_tool(body: Json) -> bool:
        """Refuses where the client would fetch the answer, or refer to its items, by their ids."""
        refers = any(item.get("type") == "item_reference" for item in as_objects(body.get("input")))
        return body.get("tool_choice") != "required" and not body.get("background") and not refers

    @staticmethod
    def continued(body: Json, answer: Answer, results: Sequence[str]) -> Json:
        given = body["input"]
        history = [{"role": "user", "content": given}] if isinstance(given, str) else given
        pairs = zip(answer.calls, results, strict=True)
        outputs = [{"type": "function_call_output", "call_id": call.id, "output": result} for call, result in pairs]
        return body | {"input": [*history, *answer.items, *outputs]}

    def whole(self) -> Json:
        """Gives the reply the last round's id, since only that one can be continued."""
        output: list[Json] = []
        has_hidden = False
        for response in self._responses:
            lost_reasoning = False
            for item in as_objects(response.get("output")):
                has_hidden |= self._is_hidden(item)
                while self._is_hidden(item) and output and _is_reasoning(output[-1]):
                    output.pop()
                    lost_reasoning = True
                if has_hidden and _is_reasoning(item):
                    lost_reasoning = True
                elif not self._is_hidden(item):
                    output.append(item | {"id": _new_id(item["id"])} if lost_reasoning and "id" in item else item)
        return self._without_tool(self._responses[-1]) | {"output": output} | self._usage("output_tokens")

    def passed(self, event: Json) -> bytes:
        kind = event.get("type")
        if kind in LAST_EVENTS:
            self._last = event
            return self._release()
        if response := as_object(event.get("response")):
            return b"" if self._responses else self._numbered(event | {"response": self._without_tool(response)})
        if not (key := _item_key(event)):
            return self._numbered(event)
        released = b"" if key in self._numbers else self._open(key, as_object(event.get("item")))
        if self._numbers[key] is not None:
            return released + self._shown(event)
        if not self._has_hidden:
            self._waiting.append(event)
        return b""

    def end_round(self, answer: Answer) -> None:
        self.add(as_object(self._last.get("response")) | {"output": answer.items})
        self._begin_round()

    def ending(self) -> bytes:
        # The official clients refuse a stream whose id changes.
        return self._numbered(self._last | {"response": self.whole() | {"id": self._responses[0].get("id")}})

    def _open(self, key: str, item: Json) -> bytes:
        """Decides on a new item, and on the reasoning before it."""
        self._numbers[key] = None
        self._has_hidden |= self._is_hidden(item)
        if self._is_hidden(item) or (self._has_hidden and _is_reasoning(item)):
            self._lost_reasoning |= bool(self._waiting) or _is_reasoning(item)
            self._waiting = []
        if self._is_hidden(item) or _is_reasoning(item):
            return b""
        released = self._release()
        self._admit(key)
        if self._lost_reasoning and (given := as_text(item.get("id"))):
            self._new_ids[given] = _new_id(given)
        return released

    def _release(self) -> bytes:
        waiting, self._waiting = self._waiting, []
        for key in dict.fromkeys(map(_item_key, waiting)):
            self._admit(key)
        return b"".join(map(self._shown, waiting))

    def _admit(self, key: str) -> None:
        self._numbers[key] = self._items_shown
        self._items_shown += 1

    def _shown(self, event: Json) -> bytes:
        event = event | {"output_index": self._numbers[_item_key(event)]}
        if new_id := self._new_ids.get(as_text(event.get("item_id"))):
            event["item_id"] = new_id
        if new_id := self._new_ids.get(as_text(as_object(event.get("item")).get("id"))):
            event["item"] = event["item"] | {"id": new_id}
        return self._numbered(event)

    def _numbered(self, event: Json) -> bytes:
        self._events_shown += 1
        return self.encoded(event | {"sequence_number": self._events_shown - 1})

    def _is_hidden(self, item: Json) -> bool:
        return item.get("type") == "function_call" and item.get("name") == self._hidden_tool

    def _without_tool(self, response: Json) -> Json:
        tools = [tool for tool in as_objects(response.get("tools")) if tool.get("name") != self._hidden_tool]
        return response | {"tools": tools} if "tools" in response else response


def _item_key(event: Json) -> str:
    """Tells a round's items apart, and is empty for an event about none. llama.cpp does not number them."""
    item = as_object(event.get("item"))
    return str(event.get("output_index", event.get("item_id") or item.get("id") or item.get("call_id") or ""))


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning"


def _new_id(given: object) -> str:
    """Makes an id that the provider does not know. It keeps the prefix, which the API checks."""
    return f"{str(given).partition('_')[0]}_{digest_of(str(given))}"
