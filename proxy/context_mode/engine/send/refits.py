"""Chooses what to try after a model refuses a prompt: a smaller one, or one without its stale reasoning."""

from dataclasses import replace

from context_mode.context.limits import CUT_BELOW, SMALLEST_CUT_PROMPT, Limits, Sample
from context_mode.engine.turn import Attempt, Prepared, Target, Turn
from context_mode.fallbacks import Fallback
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.upstream.reply import Overflow, Reply

MOST_REFITS = 3
TOO_MANY_BYTES = 413
ATTACHMENT_SHRINK = 4


def silent_cut(prepared: Prepared, usage: Usage | None) -> Overflow | None:
    """Notices from the usage that a local server dropped what did not fit, and answered from the rest."""
    is_cut = usage and not usage.is_sum and Sample(prepared.layers.total, usage.prompt_tokens).was_cut
    is_trusted = is_cut and not prepared.target.traits.prices and not prepared.has_media
    return Overflow(limit=usage.prompt_tokens) if usage and is_trusted else None


class Refits:
    """Follows the tries of one request on one route, and chooses the next."""

    def __init__(self, turn: Turn, target: Target) -> None:
        self._turn = turn
        self._attempts: list[Attempt] = []
        self.next_target: Target | None = target

    async def consider(self, attempt: Attempt) -> None:
        self._attempts.append(attempt)
        self.next_target = None
        if isinstance(reply := attempt.result, Reply) and len(self._attempts) <= MOST_REFITS:
            self.next_target = self._after(attempt, reply)
            if self.next_target:
                await reply.aclose()

    def _after(self, attempt: Attempt, reply: Reply) -> Target | None:
        prepared = attempt.prepared
        target = prepared.target
        if overflow := reply.overflow or self._cut(prepared, reply):
            self._turn.fallbacks.add(Fallback.OVERFLOW_REFITTED)
            output = self._turn.request.format.output_limit(prepared.body) or 0
            limits = target.limits.after_overflow(prepared.layers.total, output, overflow.limit, overflow.prompt_tokens)
            return replace(target, limits=limits, stated=limits)
        if reply.stale_reasoning and not target.refused_reasoning:
            self._turn.fallbacks.add(Fallback.REASONING_LEFT_OUT)
            return replace(target, traits=replace(target.traits, binds_reasoning=True), refused_reasoning=True)
        return self._with_fewer_attachments(prepared) if reply.status == TOO_MANY_BYTES else None

    def _cut(self, prepared: Prepared, reply: Reply) -> Overflow | None:
        # Most replies need not be read, since only a free server cuts, and only a large prompt shows it.
        if prepared.target.traits.prices or prepared.layers.total * CUT_BELOW <= SMALLEST_CUT_PROMPT:
            return None
        return silent_cut(prepared, self._turn.request.format.replies.answer_of(reply.body).usage)

    def _with_fewer_attachments(self, prepared: Prepared) -> Target | None:
        """Returns a target with a lower limit on attachments, or None if no older message has any."""
        answered = self._turn.transcript.answered
        sent = [(at, read_message(entry)) for at, entry in prepared.prompt.history]
        if not any(message.attachments for at, message in sent if at is not None and at < answered):
            return None
        size = sum(message.media_bytes for _, message in sent)
        limits = replace(prepared.target.limits, media_bytes=size // ATTACHMENT_SHRINK)
        return replace(prepared.target, limits=limits, stated=limits)

    @property
    def lesson(self) -> tuple[Target, Target] | None:
        """Returns the target that was believed and the one that worked, if a refit was seen to work."""
        *refused, last = self._attempts
        if not (refused and isinstance(last.result, Reply) and last.result.status == 200 and not last.result.overflow):
            return None
        believed, worked = refused[0].prepared.target, last.prepared.target
        if not any(attempt.prepared.has_media for attempt in refused):
            return believed, worked
        overflows = (attempt.result.overflow for attempt in reversed(refused) if isinstance(attempt.result, Reply))
        named = next((overflow.limit for overflow in overflows if overflow and overflow.limit), None)
        stated = believed.limits.stricter(Limits(named, includes_output=False))
        return believed, replace(worked, limits=replace(stated, media_bytes=worked.limits.media_bytes))
