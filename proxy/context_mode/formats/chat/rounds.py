"""Joins rounds in chat completions. Text passes as it arrives, and calls wait until it is known whose they are."""

from collections.abc import Sequence
from dataclasses import asdict

from context_mode.formats.answer import Answer
from context_mode.formats.chat.replies import first_choice
from context_mode.formats.events import DONE, as_object, as_objects, encode_event
from context_mode.formats.message import Json
from context_mode.formats.replies import Splice, Tool

_SIGNED_REASONING = ("thinking_blocks", "reasoning_details", "provider_specific_fields")


class ChatSplice(Splice):
    def __init__(self, hidden_tool: str) -> None:
        super().__init__(hidden_tool)
        self._envelope: Json = {}
        self._reported: Json = {}

    @staticmethod
    def definition(tool: Tool) -> Json:
        return {"type": "function", "function": asdict(tool)}

    @staticmethod
    def takes_another_tool(body: Json) -> bool:
        """Refuses where the client has chosen the tool, wants several answers, or has begun the answer."""
        free_choice = body.get("tool_choice") in (None, "auto") and not body.get("functions")
        return free_choice and body.get("n") in (None, 1) and body["messages"][-1]["role"] != "assistant"

    @staticmethod
    def continued(body: Json, answer: Answer, results: Sequence[str]) -> Json:
        pairs = zip(answer.calls, results, strict=True)
        answers = [{"role": "tool", "tool_call_id": call.id, "content": result} for call, result in pairs]
        return body | {"messages": [*body["messages"], *answer.items, *answers]}

    @staticmethod
    def encoded(event: Json) -> bytes:
        return encode_event(event)

    def whole(self) -> Json:
        response = self._responses[-1] | self._usage("completion_tokens")
        if not (choice := first_choice(response)):
            return response
        first = as_object(first_choice(self._responses[0]).get("message"))
        said = _without(as_object(choice.get("message")), "tool_calls", *_SIGNED_REASONING)
        signed = {key: first[key] for key in _SIGNED_REASONING if key in first}
        calls, finish_reason = self._clients_part(choice)
        message = said | signed | ({"tool_calls": calls} if calls else {})
        return response | {"choices": [choice | {"message": message, "finish_reason": finish_reason}]}

    def passed(self, event: Json) -> bytes:
        self._envelope = self._envelope or {
            key: event[key] for key in ("id", "object", "created", "model") if key in event
        }
        self._reported = event.get("usage") or self._reported
        choice = first_choice(event)
        delta = _without(as_object(choice.get("delta")), "tool_calls", *(_SIGNED_REASONING if self._responses else ()))
        return self._chunk([choice | {"delta": delta, "finish_reason": None}]) if any(delta.values()) else b""

    def end_round(self, answer: Answer) -> None:
        choice = {"message": next(iter(answer.items), {}), "finish_reason": answer.finish_reason}
        self.add({"choices": [choice], "usage": self._reported})
        self._reported = {}

    def ending(self) -> bytes:
        calls, finish_reason = self._clients_part(first_choice(self._responses[-1]))
        delta = {"tool_calls": [call | {"index": index} for index, call in enumerate(calls)]} if calls else {}
        last = self._chunk([{"index": 0, "delta": delta, "finish_reason": finish_reason}])
        usage = self._usage("completion_tokens")
        return last + (self._chunk([], **usage) if usage else b"") + DONE

    def _chunk(self, choices: list[Json], **fields: Json) -> bytes:
        return encode_event(self._envelope | {"choices": choices} | fields)

    def _clients_part(self, choice: Json) -> tuple[list[Json], object]:
        """Returns the client's own calls, and the finish reason that goes with them."""
        calls = as_objects(as_object(choice.get("message")).get("tool_calls"))
        own = [call for call in calls if as_object(call.get("function")).get("name") != self._hidden_tool]
        return own, "stop" if calls and not own else choice.get("finish_reason")


def _without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}
