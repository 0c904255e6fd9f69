"""Reads the call that an agent without tool calls writes out, and the result that comes back in the user's role."""

import json
import re
from contextlib import suppress

from context_mode.context.speakers.markup import blocks_in, is_client_tag
from context_mode.formats.message import Call, Message

SHELL = "shell"
LABEL_LENGTH = 400
MOST_ATTACHED = 16

_RESULT_LABEL = re.compile(
    r"(?i)\s*(?:(?:observation|execution result)(?: of .{1,80})?:"
    r"|chunk id: \w+\nwall time: .*"
    r"|\[?(?:command|tool|function|terminal|shell) (?:output|result|response)s?[:\]\n]"
    r"|\[(?P<tool>[\w-]{1,40})(?: (?:for )?(?P<target>(?s:.){1,2000}?))?\] result:)\s*"
)
_OPENS_AS_RESULT = re.compile(
    r"(?i)\s*(?:std(?:out|err):|exit ?code:? ?-?\d"
    r"|<(?:tool_(?:response|result|output)|function_results?|returncode|observation|(?:bash|local-command)-std\w+)\b)"
)
_CLOSING_TAG = re.compile(r"</([\w:-]{1,40})>\Z")
_NAMED_CALL = re.compile(r"<(?:function|invoke)(?:=| name=\")([\w.-]{1,64})")
_PARAMETER = re.compile(r"<(\w{1,40})(?:(?:=| name=\")([\w-]{1,40})\"?)?>")
_ACTION = re.compile(r"^Action ?\d*: *(.+)(?:\nAction Input: *((?s:.+)))?\Z", re.MULTILINE)
_SHELL_FENCE = re.compile(r"(?:\w*(?:bash|shell|command)\w*|z?sh|console|cmd)?\s*")


def written_call(reply: Message) -> Call | None:
    """Returns the call that the reply ends in: XML, a fenced command or an `Action:` line."""
    return reply.derive(_written_call) if reply.role == "assistant" and not reply.calls else None


def call_answered(reply: Message, result: Message) -> Call | None:
    """Returns the call that a result answers. Its label is believed first, since a client may run an earlier call."""
    call, label = written_call(reply), _RESULT_LABEL.match(result.text)
    if label and label["tool"] and (not call or call.name != label["tool"]):
        return Call(label["tool"], (label["target"] or "").strip("'"))
    return call


def is_labelled_result(message: Message) -> bool:
    return bool(_RESULT_LABEL.match(message.text) or _OPENS_AS_RESULT.match(message.text))


def split_result(message: Message) -> tuple[str, list[str]]:
    """Returns a result's text without the label before it, and the blocks that its client put after it."""
    text = message.text.rstrip()
    attached: list[str] = []
    while (closing := _CLOSING_TAG.search(text[-LABEL_LENGTH:])) and is_client_tag(closing[1]):
        if (start := text.rfind(f"<{closing[1]}>")) < 0 or len(attached) == MOST_ATTACHED:
            break
        attached.insert(0, text[start:])
        text = text[:start].rstrip()
    label = _RESULT_LABEL.match(text)
    return text[label.end() if label else 0 :], attached


def _written_call(reply: Message) -> Call | None:
    text = reply.text.rstrip()
    if closing := _CLOSING_TAG.search(text[-LABEL_LENGTH:]):
        return _tagged_call(text, closing[1])
    if text.endswith("```") and (blocks := blocks_in(reply)) and not blocks[-1].tag:
        language, _, code = blocks[-1].body.of(text).partition("\n")
        return Call(SHELL if _SHELL_FENCE.fullmatch(language) else language.strip(), code.strip())
    if action := _ACTION.search(text):
        return Call(action[1].strip(), action[2]) if action[2] else Call(SHELL, action[1])
    return None


def _tagged_call(text: str, tag: str) -> Call | None:
    if (start := max(text.rfind(f"<{tag}{end}") for end in "> =")) < 0:
        return None
    named = _NAMED_CALL.search(text, start)
    body = text[text.find(">", named.end() if named else start) + 1 : text.rindex("</")].strip()
    if tag == "tool_call" and not named:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return Call(str(json.loads(body)["name"]), json.dumps(json.loads(body).get("arguments", {})))
    parameters, at = {}, 0 if body.startswith("<") else len(body)
    while (opening := _PARAMETER.search(body, at)) and (at := body.find(f"</{opening[1]}>", opening.end())) >= 0:
        parameters[opening[2] or opening[1]] = body[opening.end() : at].strip()
    return Call(named[1] if named else tag, json.dumps(parameters, ensure_ascii=False) if parameters else body)
