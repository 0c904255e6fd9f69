"""Runs the decisions as the engine does, with no store and no model."""

from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, modes
from context_mode.context.limits import Limits
from context_mode.context.policy import Mode, Policy
from context_mode.context.prompt.render import render
from context_mode.context.prompt.tail import Tail
from tests.support.conversations import transcript_of


def budget_of(window, **settings):
    return Budget.of(Policy(**settings), Limits(window), fixed=20, output=100)


def step(messages, budget, standing=None, mode=Mode.HYBRID, situation=None):
    """Returns the compaction in force after this request."""
    transcript, standing = transcript_of(messages), standing or Compaction()
    situation = situation or modes.Situation()
    if modes.reason_to_send_whole(mode, transcript, budget, situation):
        return Compaction()
    order = modes.plan(mode, transcript, budget, standing, situation)
    return order.carried_out(transcript, None, budget, mode) if isinstance(order, modes.Compact) else standing


def compactions(messages, budget, situation=None):
    """Returns each compaction that is made as the conversation grows."""
    made = [Compaction()]
    for stop in (at for at, message in enumerate([*messages, {"role": "assistant"}]) if message["role"] == "assistant"):
        now = step(messages[:stop], budget, made[-1], situation=situation)
        made += [now] if now.length and now != made[-1] else []
    return made[1:]


def prompt_for(messages, compaction):
    transcript, head = transcript_of(messages), compaction.head
    return render(transcript, Tail.of(transcript, compaction.cut), head.text, after_task=head.after).messages


def seen(messages, window=8192, **settings):
    """Returns all the text that the model gets of a history that is met for the first time, without recall."""
    prompt = transcript_of(prompt_for(messages, step(messages, budget_of(window, **settings))))
    return "\n".join(message.full_text for message in prompt.messages)
