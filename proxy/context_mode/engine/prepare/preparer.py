"""From a turn to the body that goes upstream: budget, compaction, recall, and the one renderer."""

from contextlib import suppress
from dataclasses import replace

from context_mode.context.blocks import block_tokens
from context_mode.context.budget import Budget, output_that_fits
from context_mode.context.compaction import Compaction, modes
from context_mode.context.prompt.injected import Added, InjectedBlocks, frame_of
from context_mode.context.prompt.render import Prompt, carrier, render, rules_text, within_bytes
from context_mode.context.prompt.tail import Tail
from context_mode.context.recall_tool import RECALL_TOOL_TOKENS, may_offer_tool, with_recall_tool
from context_mode.engine.prepare.cached_prompt import cached_prompt_of
from context_mode.engine.prepare.compactor import Compactor
from context_mode.engine.prepare.pasts import Pasts
from context_mode.engine.prepare.retriever import Retriever
from context_mode.engine.prepare.summariser import CachedPrompt
from context_mode.engine.turn import Frame, Prepared, Target, Turn
from context_mode.errors import ContextLengthError, ContextModeError
from context_mode.fallbacks import Fallback
from context_mode.formats.message import FRAMING_TOKENS, Json
from context_mode.jobs.computing import SharedWork, compute_if_slow
from context_mode.sessions.records import Layers


class Preparer:
    def __init__(self, compactor: Compactor, retriever: Retriever, pasts: Pasts) -> None:
        self._compactor = compactor
        self._retriever = retriever
        self._pasts = pasts
        self._shared = SharedWork()

    async def prepare(self, turn: Turn, target: Target) -> Prepared:
        """What was learned of a window may be wrong, and only the upstream can say so. It alone refuses nothing."""
        # Those that follow an identical request find its compaction and its index.
        async with self._shared.after_first((turn.transcript.prefixes[-1], turn.request.model, turn.mode, turn.dry)):
            if target.limits != target.stated:
                with suppress(ContextLengthError):
                    return await self._prepare(turn, target)
            return await self._prepare(turn, replace(target, limits=target.stated))

    async def _prepare(self, turn: Turn, target: Target) -> Prepared:
        own_tokens = turn.transcript.system_tokens + turn.request.schema_tokens(turn.transcript.tokenizer)
        with turn.fallbacks.on_bug(Fallback.REWRITE_FAILED):
            return await self._rewritten(turn, target, own_tokens)
        return _untouched(turn, target, own_tokens)

    async def _rewritten(self, turn: Turn, target: Target, own_tokens: int) -> Prepared:
        transcript = turn.transcript
        binds = target.traits.binds_reasoning
        keeps_past = binds or turn.request.has_tools
        stored, is_near = await self._pasts.find(turn) if keeps_past else (None, False)
        earlier = stored and stored.worth_keeping(transcript, binds)

        turn, frame = await self._frame(turn, target, own_tokens, earlier or InjectedBlocks())
        past, newest = await self._past(turn, target, frame, earlier)
        if keeps_past and not turn.dry and (past != stored or not is_near):
            await self._pasts.save(turn, past)

        brought = {blocks.position: blocks.text for blocks in past.added}
        head, additions = frame.head, frame.system_additions
        prompt = render(transcript, frame.tail, head.text, brought, additions, past.reasoning_from, head.after)
        stale = (transcript.messages[at] for at in frame.tail.positions if at < past.reasoning_from)
        stale_tokens = sum(message.reasoning_size(transcript.tokenizer) for message in stale if message.signed)
        layers = replace(frame.layers, tail=max(0, frame.layers.tail - stale_tokens), recall=past.tokens)
        body = _body(turn, target, prompt, layers.total)
        if frame.offers_tool:
            body = with_recall_tool(turn.request.format, body)
        # Where blocks stay, the next request repeats the whole of this one.
        stays = not newest.text or _is_bound(turn, target)
        stable = prompt.count_before(None if stays else newest.position)
        return Prepared(
            **vars(replace(frame, layers=layers)),
            target=target,
            past=past,
            brought=newest,
            prompt=prompt,
            stable=stable,
            body=body,
            tokens_before=own_tokens + transcript.tokens(),
        )

    async def _frame(self, turn: Turn, target: Target, own_tokens: int, earlier: InjectedBlocks) -> tuple[Turn, Frame]:
        """The turn comes back with as much of the operator's edits as this window has room for."""
        request, transcript, tokenizer = turn.request, turn.transcript, turn.transcript.tokenizer
        rules = rules_text(turn.policy.rules)
        may_offer = turn.policy.recall.tool and may_offer_tool(request) and target.takes_tools(request)
        fixed = own_tokens + (block_tokens(rules, tokenizer) + FRAMING_TOKENS if rules else 0)
        newest = transcript.tokens(max(0, transcript.said - 1))
        has_tools = request.has_tools or may_offer
        whole = Budget.of(turn.policy, target.limits, fixed, request.output_limit, has_tools, newest)
        turn = _steered_within(turn, whole)
        set_aside = turn.steering.tokens(tokenizer) + (RECALL_TOOL_TOKENS if may_offer else 0)
        budget = replace(whole, fixed=fixed + set_aside)

        mode = modes.acting_mode(turn.mode, transcript, budget)

        def framed(kept: modes.Keep) -> Frame:
            compaction = kept.compaction
            head, tail = turn.steering.head(compaction), _tail(turn, target, compaction)
            instructions = [transcript.messages[at].text for at in compaction.instructions]
            # A change of tools loses the whole cache, so an agent has the tool from its first request.
            offers_tool = may_offer and (request.has_tools or compaction.cut.horizon > 0)
            added = sum(block_tokens(text, tokenizer) for text in instructions) + RECALL_TOOL_TOKENS * offers_tool
            layers = Layers.of(fixed + added, head, tail, tokenizer)
            return Frame(budget, mode, kept, head, tail, (rules, *instructions), offers_tool, layers)

        def cached_prompt(standing: Compaction) -> CachedPrompt | None:
            return cached_prompt_of(turn, framed(modes.Keep(standing, "")), earlier)

        added_tokens = earlier.tokens_before(transcript.question)
        situation = _situation(turn, target, added_tokens)
        kept = await self._compactor.settle(turn, target, budget, mode, situation, cached_prompt)
        return turn, await compute_if_slow(framed, kept)

    async def _past(
        self, turn: Turn, target: Target, frame: Frame, earlier: InjectedBlocks | None
    ) -> tuple[InjectedBlocks, Added]:
        """What stays of the earlier blocks and reasoning, with the blocks for the newest question."""
        transcript = turn.transcript
        binds = target.traits.binds_reasoning
        free = frame.budget.prompt - frame.layers.total
        digest = frame_of(
            frame.compaction.cut, frame.tail, [frame.head.text + frame.head.after, *frame.system_additions]
        )
        past = earlier or InjectedBlocks()
        most_kept = frame.budget.share(turn.policy.budget.memory)
        has_room = past.tokens <= free and past.tokens_before(transcript.question) <= most_kept
        if past.frame != digest or not has_room or target.refused_reasoning:
            past = past.begun_again(transcript, digest, binds)
        position = carrier(transcript, frame.tail)
        if position is None:
            return past, Added()
        if kept := past.at(position):
            return past, kept
        if past is earlier and (transcript.question or 0) < transcript.answered:
            return past, Added(position, reason="the question has been worked on, and its past stays as it is")
        shown = "\n".join(blocks.text for blocks in past.added)
        newest = await self._retriever.bring(turn, frame, position, shown, free - past.tokens)
        return past.with_added(newest, transcript, binds), newest


def _tail(turn: Turn, target: Target, compaction: Compaction) -> Tail:
    whole = Tail.of(turn.transcript, compaction.cut)
    if (tail := within_bytes(turn.transcript, whole, target.limits.media_bytes)) is not whole:
        turn.fallbacks.add(Fallback.ATTACHMENTS_LEFT_OUT)
    return tail


def _is_bound(turn: Turn, target: Target) -> bool:
    return target.traits.binds_reasoning and any(message.signed for message in reversed(turn.transcript.messages))


def _situation(turn: Turn, target: Target, added_tokens: int) -> modes.Situation:
    latest, traits = turn.session.latest, target.traits
    idle = turn.time - latest.time if latest and turn.session.continues else 0
    shortest = turn.policy.cache_lifetime or traits.cache_seconds
    cold = idle > shortest and idle > turn.cache_seconds(traits)
    return modes.Situation(turn.prices(traits, 0), cold, _is_bound(turn, target), added_tokens)


def _steered_within(turn: Turn, budget: Budget) -> Turn:
    steering = turn.steering.within(budget, turn.transcript)
    if len(steering.pins) < len(turn.steering.pins):
        turn.fallbacks.add(Fallback.PINS_LEFT_OUT)
    return turn if steering is turn.steering else replace(turn, steering=steering)


def _untouched(turn: Turn, target: Target, own_tokens: int) -> Prepared:
    prepared = Prepared.unchanged(turn, target, "the rewrite failed")
    if prepared.layers.tail > Budget.of(turn.policy, target.limits, own_tokens, turn.request.output_limit).room:
        raise ContextModeError(
            "The proxy failed to shorten this conversation, and it does not fit as it is. "
            "This is a bug in context-mode; the server's log says where."
        )
    return replace(prepared, body=_body(turn, target, prepared.prompt, prepared.layers.total))


def _body(turn: Turn, target: Target, prompt: Prompt, tokens: int) -> Json:
    """The client's own object if nothing changes."""
    request = turn.request
    body = request.format.with_entries(request.body, prompt.messages) if prompt.changed else request.body
    asked = request.output_limit
    if asked and (allowed := output_that_fits(target.limits, tokens, asked)) < asked:
        turn.fallbacks.add(Fallback.MAX_TOKENS_LOWERED)
        return request.format.with_output_limit(body, allowed)
    return body
