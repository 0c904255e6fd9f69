"""The formats that the proxy serves."""

from collections.abc import Mapping

from context_mode.formats.chat import Chat
from context_mode.formats.format import Format
from context_mode.formats.messages import Messages
from context_mode.formats.responses import Responses

CHAT = Chat()
MESSAGES = Messages()
RESPONSES = Responses()
FORMATS: Mapping[str, Format] = {format.name: format for format in (CHAT, MESSAGES, RESPONSES)}
