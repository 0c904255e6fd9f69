"""The protocols that the proxy serves. Each is one folder with one `Format`, and only that folder knows its shape.

A `Format` splits a body into *entries*, one for each message as the decisions see it: a system text, a person's
words, one step of the model, or one tool result. An entry is JSON that holds the client's own objects, so what is
not edited goes back into the body as it came. To add a protocol, write its folder and list its `Format` here.
"""

from context_mode.formats.chat import Chat
from context_mode.formats.messages import Messages
from context_mode.formats.responses import Responses

CHAT = Chat()
MESSAGES = Messages()
RESPONSES = Responses()
FORMATS = {format.name: format for format in (CHAT, MESSAGES, RESPONSES)}
