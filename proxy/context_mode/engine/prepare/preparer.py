"""Makes the body that goes upstream for a turn: sets its budget, finds its compaction, brings recall, and renders."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from context_mode.context.blocks import block_tokens
from context_mode.context.budget import Budget, output_that_fits
from context_mode.context.compaction import Compaction, modes
from context_mode.context.pins.pin import LONG_TERM
from context_mode.context.prompt.injected import InjectedBlocks, QuestionBlocks, frame_of
from context_mode.context.prompt.render import Prompt, blocks_position, rules_text, within_bytes
from context_mode.context.prompt.tail import Tail
from context_mode.context.recall_tool import RECALL_TOOL_TOKENS, may_offer_tool, with_recall_tool
from context_mode.engine.prepare.compactor import Compactor
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.prepare.summariser import CachedPrompt, cached_prompt_of
from context_mode.engine.remembering import refill
from context_mode.engine.resources import Resources
from context_mode.engine.turn import Prepared, PromptBase, Target, Turn
from context_mode.errors import ContextLengthError, ContextModeError, DamagedRecordError
from context_mode.fallbacks import Fallback
from context_mode.formats.message import FRAMING_TOKENS, Json
from context_mode.jobs import compute_if_slow
from context_mode.memory.quoting import emptied
from context_mode.sessions.keys import PrefixKeys
from context_mode.sessions.records import Layers
from context_mode.storage.store import Put, decode, encode

# Blocks that were stored further back than this are stored again, so that the search for them stays short.
NEAR_MESSAGES = 64
# Its digest matches no prompt, so the earlier questions' blocks are dropped.
OUTDATED = InjectedBlocks("outdated")


@dataclass(frozen=True)
class Preparer:
    resources: Resources
    compactor: Compactor
    retriever: Retriever

    async def prepare(self, turn: Turn, target: Target) -> Prepared:
        """Returns what to send. A request that follows an identical one waits, and finds its compaction and index."""
        key = turn.transcript.prefixes[-1], turn.request.model, turn.mode, turn.dry
        return await self.resources.in_flight.after_first(key, partial(self._prepare, turn, target))

    async def _prepare(self, turn: Turn, target: Target) -> Prepared:
        with turn.fallbacks.on_bug(Fallback.REWRITE_FAILED):
            if target.limits != target.stated:
                # What was learned of a window may be wrong, and only the upstream can say so. It refuses nothing.
                with suppress(ContextLengthError):
                    return await self._rewritten(turn, target)
                target = replace(target, limits=target.stated)
            return await self._rewritten(turn, target)
        prepared = Prepared.unchanged(turn, target, "the rewrite failed")
        budget = Budget.of(turn.policy, target.limits, turn.fixed_tokens, turn.request.output_limit)
        if prepared.layers.tail > budget.room:
            raise ContextModeError(
                "The proxy failed to shorten this conversation, and it does not fit as it is. "
                "This is a bug in context-mode; the server's log says where."
            )
        return replace(prepared, body=_body(turn, target, prepared.prompt, prepared.layers.total))

    async def _rewritten(self, turn: Turn, target: Target) -> Prepared:
        transcript, binds = turn.transcript, target.traits.binds_reasoning
        keeps_past = binds or turn.request.has_tools
        stored, stored_at = await self._stored_past(turn) if keeps_past else (None, 0)
        earlier = stored and stored.worth_keeping(transcript, binds)

        turn, base = await self._base(turn, target, earlier or InjectedBlocks())
        past, newest = await self._past(turn, target, base, earlier)
        if keeps_past and not turn.dry and (past != stored or len(transcript) - stored_at > NEAR_MESSAGES):
            await _save_past(turn, past)

        prompt = base.render(transcript, past)
        stale = (transcript.messages[at] for at in base.tail.positions if at < past.reasoning_from)
        stale_tokens = sum(message.reasoning_size(transcript.tokenizer) for message in stale if message.signed)
        layers = replace(base.layers, tail=max(0, base.layers.tail - stale_tokens), recall=past.tokens)
        body = _body(turn, target, prompt, layers.total)
        return Prepared(
            **{**vars(base), "layers": layers},
            target=target,
            past=past,
            brought=newest,
            prompt=prompt,
            # Where blocks stay, the next request repeats the whole of this one.
            stable=prompt.count_before(None if not newest.text or _is_bound(turn, target) else newest.position),
            body=with_recall_tool(turn.request.format, body) if base.offers_tool else body,
            tokens_before=turn.fixed_tokens + transcript.tokens(),
        )

    async def _stored_past(self, turn: Turn) -> tuple[InjectedBlocks | None, int]:
        """Returns the blocks that the latest prefix of this request was given, and that prefix's length."""

        def read(data: bytes, length: int) -> tuple[InjectedBlocks, int]:
            past = decode(InjectedBlocks, data)
            if not all(0 <= blocks.position < length for blocks in past.added):
                raise DamagedRecordError("Stored blocks do not match their history.")
            return past, length

        with turn.fallbacks.on_failure():
            if found := await PrefixKeys("past", turn.transcript).newest(turn.store.get, read, turn.fallbacks):
                past, length = found
                may_read = await turn.credential.may_read(past.credential)
                return (may_read and await refill(self.resources.memory, turn, past)) or OUTDATED, length
        return None, 0

    async def _base(self, turn: Turn, target: Target, earlier: InjectedBlocks) -> tuple[Turn, PromptBase]:
        """Returns the base, and the turn with as much of the operator's edits as this window has room for."""
        request, transcript, tokenizer = turn.request, turn.transcript, turn.transcript.tokenizer
        rules = rules_text(turn.policy.rules)
        may_offer = turn.policy.recall.tool and may_offer_tool(request) and "tool" not in target.refused
        may_offer = may_offer and request.format.takes_tools(request.body, target.traits.markers)
        fixed = turn.fixed_tokens + (block_tokens(rules, tokenizer) + FRAMING_TOKENS if rules else 0)
        newest = transcript.tokens(max(0, transcript.said_length - 1))
        has_tools = request.has_tools or may_offer
        whole = Budget.of(turn.policy, target.limits, fixed, request.output_limit, has_tools, newest)
        if (operator_edits := turn.operator_edits.within(whole, transcript)) is not turn.operator_edits:
            turn.fallbacks.update([Fallback.PINS_LEFT_OUT] * (len(operator_edits.pins) < len(turn.operator_edits.pins)))
            turn = replace(turn, operator_edits=operator_edits)
        set_aside = turn.operator_edits.tokens(tokenizer) + (RECALL_TOOL_TOKENS if may_offer else 0)
        budget = replace(whole, fixed=fixed + set_aside)
        mode = modes.acting_mode(turn.mode, transcript, budget)

        def base_for(kept: modes.Keep) -> PromptBase:
            compaction = kept.compaction
            head, with_attachments = turn.operator_edits.head(compaction), Tail.of(transcript, compaction.cut)
            if (tail := within_bytes(transcript, with_attachments, target.limits.media_bytes)) is not with_attachments:
                turn.fallbacks.add(Fallback.ATTACHMENTS_LEFT_OUT)
            instructions = [transcript.messages[at].text for at in compaction.instructions]
            # A change of tools loses the whole cache, so an agent has the tool from its first request.
            offers_tool = may_offer and (request.has_tools or compaction.cut.verbatim_from > 0)
            added = sum(block_tokens(text, tokenizer) for text in instructions) + RECALL_TOOL_TOKENS * offers_tool
            layers = Layers.of(fixed + added, head, tail, tokenizer)
            return PromptBase(budget, mode, kept, head, tail, (rules, *instructions), offers_tool, layers)

        def cached_prompt(standing: Compaction) -> CachedPrompt | None:
            return cached_prompt_of(turn, base_for(modes.Keep(standing, "")), earlier)

        latest, traits = turn.session.latest, target.traits
        idle = turn.time - latest.time if latest and turn.session.continues else 0
        is_cold = idle > (turn.policy.cache_lifetime or traits.cache_seconds) and idle > turn.cache_seconds(traits)
        added_tokens = earlier.tokens_before(transcript.question)
        situation = modes.Situation(turn.prices(traits, 0), is_cold, _is_bound(turn, target), added_tokens)
        kept = await self.compactor.find_or_make(turn, target, budget, mode, situation, cached_prompt)
        return turn, await compute_if_slow(base_for, kept)

    async def _past(
        self, turn: Turn, target: Target, base: PromptBase, earlier: InjectedBlocks | None
    ) -> tuple[InjectedBlocks, QuestionBlocks]:
        """Returns what stays of the earlier blocks and reasoning, and the blocks for the newest question."""
        transcript, binds, head = turn.transcript, target.traits.binds_reasoning, base.head
        past, free = earlier or InjectedBlocks(), base.budget.prompt - base.layers.total
        digest = frame_of(base.compaction.cut, base.tail, [head.text + head.after, *base.system_additions])
        most_kept = base.budget.share(turn.policy.budget.memory)
        has_room = past.tokens <= free and past.tokens_before(transcript.question) <= most_kept
        if past.frame != digest or not has_room or target.refused_reasoning:
            past = past.begun_again(transcript, digest, binds)
        if (position := blocks_position(transcript, base.tail)) is None:
            return past, QuestionBlocks()
        if kept := past.at(position):
            return past, kept
        if past is earlier and (transcript.question or 0) < transcript.answered_length:
            return past, QuestionBlocks(position, reason="recall is not changed in the middle of a task")
        shown = "\n".join(blocks.text for blocks in past.added)
        newest = await self.retriever.bring(turn, base, position, shown, free - past.tokens)
        return past.with_added(newest, transcript, binds), newest


async def _save_past(turn: Turn, past: InjectedBlocks) -> None:
    """Stores the blocks under the request's prefix, without the words of their memories."""
    past = replace(past, added=tuple(replace(blocks, text=emptied(blocks.text)) for blocks in past.added))
    if any(LONG_TERM in blocks.text for blocks in past.added):
        past = replace(past, credential=turn.credential.id)
    with turn.fallbacks.on_failure():
        await turn.store.write([Put(PrefixKeys("past", turn.transcript).at(turn.transcript.said_length), encode(past))])


def _is_bound(turn: Turn, target: Target) -> bool:
    return target.traits.binds_reasoning and any(message.signed for message in reversed(turn.transcript.messages))


def _body(turn: Turn, target: Target, prompt: Prompt, tokens: int) -> Json:
    """Returns the body for a prompt, which is the client's own object if nothing changes."""
    request = turn.request
    body = request.format.with_entries(request.body, prompt.messages) if prompt.changed else request.body
    asked = request.output_limit
    if asked and (allowed := output_that_fits(target.limits, tokens, asked)) < asked:
        turn.fallbacks.add(Fallback.MAX_TOKENS_LOWERED)
        return request.format.with_output_limit(body, allowed)
    return body
