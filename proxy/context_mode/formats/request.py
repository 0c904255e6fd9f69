"""Holds a request's body, in any format."""

from dataclasses import dataclass
from typing import Any

from propcache.api import cached_property

from context_mode.formats import CHAT
from context_mode.formats.content import written
from context_mode.formats.format import Format, expect
from context_mode.formats.message import Json, digest_of, valid_text
from context_mode.text.tokens import Tokenizer

LONGEST_PERSON = 256
LONGEST_MODEL = 512
REPLY_PRIMING_TOKENS = 3


@dataclass(frozen=True)
class Request:
    body: Json
    raw: bytes | None = None
    """The client's own bytes, which are relayed if nothing changes."""
    format: Format = CHAT

    @classmethod
    def read(cls, body: Any, raw: bytes | None = None, format: Format = CHAT) -> "Request":
        expect(isinstance(body, dict), "The body", "a JSON object")
        model = body.get("model")
        is_name = isinstance(model, str) and 0 < len(model) <= LONGEST_MODEL and model.isprintable()
        expect(is_name, "model", "a model's name")
        format.check(body)
        for key in format.output_keys:
            limit = body.get(key)
            expect(limit is None or (isinstance(limit, int | float) and abs(limit) < 1e12), key, "a number")
        expect(isinstance(body.get("tools") or [], list), "tools", "a list")
        return cls(body, raw, format)

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @cached_property
    def messages(self) -> list[Json]:
        """Returns the format's entries: one for each message as the decisions see it."""
        return self.format.entries(self.body)

    @property
    def has_tools(self) -> bool:
        return self.format.has_tools(self.body)

    @property
    def held_by_provider(self) -> bool:
        return self.format.is_held_by_provider(self.body)

    @property
    def person(self) -> str:
        user = self.format.person(self.body)
        if not isinstance(user, str | int):
            return ""
        # Some clients put a whole JSON document here.
        return valid_text(name) if len(name := str(user)) <= LONGEST_PERSON else digest_of(name)

    @property
    def output_limit(self) -> int | None:
        return self.format.output_limit(self.body)

    @cached_property
    def schemas(self) -> list[str]:
        """Returns all that counts towards the prompt besides the messages."""
        return [written(schema) for schema in self.format.schemas(self.body) if schema]

    def schema_tokens(self, tokenizer: Tokenizer) -> int:
        return REPLY_PRIMING_TOKENS + sum(map(tokenizer.count, self.schemas))
