"""Rebuilds the start of a request as the provider's cache holds it, so that a summary can be asked for on top."""

from context_mode.context.compaction.modes import person_speaks
from context_mode.context.prompt.injected import InjectedBlocks
from context_mode.context.prompt.render import render
from context_mode.context.recall_tool import with_recall_tool
from context_mode.engine.prepare.summariser import CachedPrompt
from context_mode.engine.turn import Frame, Turn


def cached_prompt_of(turn: Turn, frame: Frame, past: InjectedBlocks) -> CachedPrompt | None:
    """Returns the prompt up to the newest question, which its client may still change.

    It is None if the prompt holds memories, which must not enter a summary that outlives their removal.
    """
    transcript, request, head = turn.transcript, turn.request, frame.head
    stop = transcript.answered if person_speaks(transcript) else transcript.said
    added = [blocks for blocks in past.added if blocks.position < stop and blocks.position in frame.tail.sizes]
    if any(blocks.remembered for blocks in added):
        return None
    brought = {blocks.position: blocks.text for blocks in added}
    prompt = render(transcript, frame.tail, head.text, brought, frame.system_additions, past.reasoning_from, head.after)
    entries = [*prompt.system, *(entry for at, entry in prompt.history if at is None or at < stop)]
    body = request.format.with_entries(request.body, entries)
    tokens = frame.layers.total + sum(blocks.tokens for blocks in added) - transcript.tokens(stop)
    shown = range(frame.compaction.cut.at, stop)
    return CachedPrompt(with_recall_tool(request.format, body) if frame.offers_tool else body, tokens, shown)
