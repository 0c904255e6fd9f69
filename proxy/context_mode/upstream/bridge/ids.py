"""Gives a chat reply ids that its conversation has not seen. Some servers repeat them, and clients merge by id."""

import secrets

from context_mode.formats.events import as_object, as_objects, as_text
from context_mode.formats.message import Json

# Mistral takes no other length.
_CALL_ID_LENGTH = 9


class FreshIds:
    def __init__(self, chat: Json) -> None:
        self._id = secrets.token_hex(12)
        calls = (call for message in chat["messages"] for call in as_objects(message.get("tool_calls")))
        self._used = {as_text(call.get("id")) for call in calls}
        self._replacements: dict[str, str] = {}

    def given_to(self, reply: Json) -> Json:
        """Gives fresh ids to a completion or a chunk.

        A call keeps an id that is new, since it may carry a signature.
        """
        for choice in as_objects(reply.get("choices")):
            for call in as_objects(as_object(choice.get("message") or choice.get("delta")).get("tool_calls")):
                if (given := as_text(call.get("id"))) and given in self._used:
                    call["id"] = self._replacements.setdefault(given, secrets.token_hex(8)[:_CALL_ID_LENGTH])
        return reply | {"id": self._id}
