"""Each format's `Splice`, by the format's name."""

from collections.abc import Mapping

from context_mode.formats.replies.rounds.chat import ChatSplice
from context_mode.formats.replies.rounds.messages import MessagesSplice
from context_mode.formats.replies.rounds.responses import ResponsesSplice
from context_mode.formats.replies.rounds.splice import Splice

SPLICES: Mapping[str, type[Splice]] = {"chat": ChatSplice, "messages": MessagesSplice, "responses": ResponsesSplice}
