"""Short stand-ins for old output. A stub keeps errors, ids and paths, and says that the rest is left out."""

from context_mode.context.shrink.arguments import shrink_arguments
from context_mode.context.shrink.output import Find, by_label, read_output
from context_mode.context.speakers.kinds import Kind, kind_at
from context_mode.context.transcript import Transcript
from context_mode.formats.entries import entry_of
from context_mode.formats.message import Json, Message
from context_mode.text.tokens import Tokenizer

STUB_TOKENS = 120
# The ids in a list of records are the point of it, so its stub may grow to a third of it.
RECORDS_STUB_TOKENS = 400
ARGUMENT_TOKENS = 150
# A replacement must save this much to be worth what it hides.
LEAST_SAVING = 30


def stub(message: Message, tokenizer: Tokenizer, limit: int = STUB_TOKENS, *, position: int | None = None) -> str:
    """At most `limit` tokens. Output that is no longer than that stands for itself."""
    return message.derive(_stub, tokenizer, limit, position)


def stubbed(transcript: Transcript, start: int, stop: int) -> dict[int, Json]:
    """Replacements by position. A later `stop` only adds to them, so a provider's cache of the earlier ones holds."""
    replaced: dict[int, Json] = {}
    firsts: dict[str, int] = {}
    tokenizer = transcript.tokenizer
    for at, message in enumerate(transcript.messages[start:stop], start):
        if message.lasting:
            continue
        if kind_at(transcript.messages, at) is Kind.RESULT:
            first = firsts.setdefault(message.digest, at)
            if text := message.derive(_replacement, tokenizer, at, first):
                replaced[at] = entry_of(transcript.raw[at]).with_text(text, attachments=0)
        elif message.calls and any(arguments := message.derive(_short_arguments, tokenizer, at)):
            replaced[at] = entry_of(transcript.raw[at]).with_arguments(arguments)
    return replaced


def _replacement(message: Message, tokenizer: Tokenizer, position: int, first: int) -> str | None:
    size = message.size(tokenizer)
    if size <= LEAST_SAVING:
        return None
    if first != position:
        text = f"[Same output as message {first + 1}.]"
    else:
        grown = min(size // 3, RECORDS_STUB_TOKENS) if message.derive(read_output).is_json else 0
        text = _stub(message, tokenizer, max(STUB_TOKENS, grown), position)
    return text if tokenizer.count(text) + LEAST_SAVING <= size else None


def _short_arguments(message: Message, tokenizer: Tokenizer, position: int) -> tuple[str | None, ...]:
    """Only long text is given up. Arguments that are long with many ids are what was done."""
    return tuple(
        shrink_arguments(arguments, tokenizer, max(ARGUMENT_TOKENS, _bare_size(arguments)), f"message {position + 1}")
        if tokenizer.count(arguments) > max(ARGUMENT_TOKENS, _bare_size(arguments)) + LEAST_SAVING
        else None
        for _, arguments in message.calls
    )


def _bare_size(arguments: str) -> int:
    return min(RECORDS_STUB_TOKENS, 10 * (arguments.count('":') - arguments.count('\\":')))


def _stub(message: Message, tokenizer: Tokenizer, limit: int, position: int | None) -> str:
    size = message.size(tokenizer)
    if not message.media_tokens and size <= limit:
        return message.text
    output = message.derive(read_output)
    # Source code that names an error reports none.
    errors = () if output.is_source and not output.failure else output.errors
    source = "this output" if position is None else f"message {position + 1}"
    notice = f"[The rest of {source} is left out.]"
    room = limit - tokenizer.count(notice)
    lines: list[str] = []

    def add(line: str, allowance: int) -> None:
        allowance = min(allowance, room - sum(tokenizer.count(kept) + 1 for kept in lines)) - 2
        if line and allowance > 6 and not any(line in kept for kept in lines):
            clipped = tokenizer.clip(line, allowance)
            lines.append(line if clipped == line else f"{clipped.rpartition(' ')[0] or clipped}…")

    if not (output.is_json and output.finds) and not any(output.opening in error for error in errors):
        add(output.opening, room // (4 if errors else 2))
    for error in (*errors[-1:], *errors[:-1][:2]):
        add(error, room * 2 // 3 - sum(map(tokenizer.count, lines)) if lines[1:] else room // 2)
    said = "\n".join(lines)
    finds = [find for find in output.finds[:limit] if find.text not in said]
    lines += _listed(finds, tokenizer, room - tokenizer.count(said) - 2)
    while tokenizer.count(text := "\n".join([*lines, notice])) > limit and lines:
        lines.pop()
    return tokenizer.clip(text, limit)


def _listed(finds: list[Find], tokenizer: Tokenizer, room: int) -> list[str]:
    """As many as fit, under their keys; with the values beside them if all of that fits."""
    detailed = by_label([(find.label, find.with_details) for find in finds])
    if finds and tokenizer.count(detailed) <= room:
        return [detailed]
    fitting, too_many = 0, len(finds) + 1
    while too_many - fitting > 1:
        count = (fitting + too_many) // 2
        if tokenizer.count(by_label([(find.label, find.text) for find in finds[:count]])) <= room:
            fitting = count
        else:
            too_many = count
    return [by_label([(find.label, find.text) for find in finds[:fitting]])] if fitting else []
