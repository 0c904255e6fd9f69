"""Holds one request on its way through the engine."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add

from propcache.api import cached_property

from context_mode.context.budget import Budget
from context_mode.context.compaction import Compaction, Head
from context_mode.context.compaction.edits import OperatorEdits
from context_mode.context.compaction.modes import Keep
from context_mode.context.limits import Limits
from context_mode.context.material.listing import Listing
from context_mode.context.policy import Mode, Policy
from context_mode.context.prompt.injected import InjectedBlocks, QuestionBlocks
from context_mode.context.prompt.render import Prompt, render
from context_mode.context.prompt.tail import Cut, Tail
from context_mode.context.transcript import Transcript
from context_mode.costs.prices import Lifetime, Prices, Tier
from context_mode.engine.options import Options
from context_mode.errors import UpstreamError
from context_mode.fallbacks import Fallback, Fallbacks
from context_mode.formats.answer import Usage
from context_mode.formats.entries import read_message
from context_mode.formats.format import Additions
from context_mode.formats.markers import asked_lifetime
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.sessions.credentials import Credential
from context_mode.sessions.finder import Session
from context_mode.sessions.histories import Continuation
from context_mode.sessions.records import Layers
from context_mode.sessions.scoped_store import ScopedStore
from context_mode.upstream.reply import Reply
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Traits, dialect_of

UNMANAGED = "unmanaged"


@dataclass(frozen=True)
class Turn:
    """A request, with all that is known of it before any decision is made."""

    id: str
    time: float
    request: Request
    options: Options
    policy_name: str
    policy: Policy
    mode: Mode
    transcript: Transcript
    session: Session
    operator_edits: OperatorEdits
    fallbacks: Fallbacks
    """Steps add to it, for the header, the log and the record. No decision reads it."""
    store: ScopedStore
    """Whatever holds its text or its names is written through this."""
    credential: Credential
    """It stamps the text that is stored for later requests, and says which stored text this one may be given."""
    history: Continuation | None = None
    """Its place in the stored history that its reply will join."""
    given: Request | None = None
    """The client's own request, where `request` has been made whole."""
    dry: bool = False
    """A preview: nothing is stored and no model is called."""
    looked_up: list[str] = field(default_factory=list)
    """What the recall tool has returned to the model, for the record."""

    @property
    def number(self) -> int:
        return self.transcript.turns[-1] if self.transcript.turns else 0

    @cached_property
    def fixed_tokens(self) -> int:
        """The size of its system text, tools and output schema, which are never cut."""
        return self.transcript.system_tokens + self.request.schema_tokens(self.transcript.tokenizer)

    @property
    def has_memory(self) -> bool:
        return bool(self.options.person and self.policy.memory.across_conversations)

    @property
    def may_pay(self) -> bool:
        """Whether summaries and remote embeddings may be paid for."""
        return not self.options.shadow or self.policy.shadow.calls_models

    def cache_seconds(self, traits: Traits) -> float:
        """Returns how long the provider's cache is taken to stay warm without a request."""
        asked = asked_lifetime(self.request.format, self.request.body) if traits.markers else None
        return self.policy.cache_lifetime or asked or traits.cache_seconds

    def prices(self, traits: Traits, prompt_tokens: int) -> Prices | None:
        """Returns the relative prices of a prompt of this size, for the request's service tier and cache lifetime."""
        return traits.price_list.relative(prompt_tokens, Tier.of(self.request.body), self.cache_seconds(traits))


@dataclass(frozen=True)
class Target:
    """A route, with what is known of its model."""

    route: Route
    limits: Limits
    stated: Limits
    """The limits as configured, discovered or just refused, without what was learned from other requests."""
    traits: Traits = field(default_factory=Traits)
    refused_reasoning: bool = False
    """The model has just refused this history's reasoning as stale."""
    refused: frozenset[str] = frozenset()
    """The proxy's additions that the server has lately refused."""
    lifetime: Lifetime = field(default_factory=Lifetime)
    """The session's choice of cache lifetime, which `traits.cache_seconds` follows."""

    def additions(self, turn: Turn, *, rewritten: bool, stable: int) -> Additions:
        """Returns the cache markers and required fields of its provider."""
        dialect = dialect_of(self.route, self.traits, turn.policy.cache_markers, self.lifetime.is_long)
        return turn.request.format.additions(dialect, rewritten=rewritten, stable=stable)


@dataclass(frozen=True)
class PromptBase:
    """All of a prompt but the blocks that are brought for its questions."""

    budget: Budget
    mode: Mode
    """The mode that acted: `full` hands over to another past its watermark."""
    kept: Keep
    head: Head
    tail: Tail
    system_additions: tuple[str, ...]
    offers_tool: bool
    layers: Layers

    @property
    def compaction(self) -> Compaction:
        return self.kept.compaction

    def render(self, transcript: Transcript, past: InjectedBlocks) -> Prompt:
        head, brought = self.head, {blocks.position: blocks.text for blocks in past.added}
        return render(transcript, self.tail, head.text, brought, self.system_additions, past.reasoning_from, head.after)


@dataclass(frozen=True)
class Prepared(PromptBase):
    """What goes upstream, and why."""

    target: Target
    past: InjectedBlocks
    brought: QuestionBlocks
    """For the newest question."""
    prompt: Prompt
    stable: int
    """How many of the prompt's entries the next turn will repeat."""
    body: Json
    tokens_before: int

    @classmethod
    def unchanged(cls, turn: Turn, target: Target, reason: str) -> "Prepared":
        """Returns the request as its client sent it."""
        transcript, tail = turn.transcript, Tail.of(turn.transcript, Cut())
        layers = Layers(turn.fixed_tokens, tail=tail.tokens)
        budget = Budget.of(Policy(), Limits(), layers.constraints, None)
        base = budget, Mode.FULL, Keep(Compaction(), reason), Head(), tail, (), False, layers
        prompt = render(transcript, tail)
        stable = prompt.count_before(None)
        return cls(*base, target, InjectedBlocks(), QuestionBlocks(), prompt, stable, turn.request.body, layers.total)

    @property
    def reason(self) -> str:
        return self.kept.reason

    @property
    def compacted(self) -> bool:
        return self.kept.just_made

    @property
    def material(self) -> list[Listing]:
        """What became of each piece of material that the cut reaches, and why."""
        brought = (listing for blocks in self.past.added for listing in blocks.material)
        return list({(each.name, each.positions[0]): each for each in (*self.compaction.listings, *brought)}.values())

    @property
    def has_media(self) -> bool:
        """Whether it holds an image or a file. Their size is a guess, so it teaches nothing about the tokenizer."""
        return any(read_message(entry).media_tokens for entry in self.prompt.messages)

    @property
    def fallbacks(self) -> set[Fallback]:
        """The fallbacks that hold only if this is the body that is answered."""
        holding = {
            Fallback.WINDOW_UNKNOWN: self.target.limits.window is None,
            Fallback.MESSAGE_EXCERPTED: self.compaction.cut.excerpts,
        }
        return {fallback for fallback, holds in holding.items() if holds}

    @property
    def route(self) -> str:
        if self.brought.recalled or self.brought.cited or self.brought.remembered:
            return Mode.RETRIEVAL.value
        if not self.compaction.cut.verbatim_from:
            return Mode.FULL.value
        return (Mode.RETRIEVAL if self.mode is Mode.RETRIEVAL else Mode.COMPRESSED).value


@dataclass(frozen=True)
class Attempt:
    """One call to a model."""

    prepared: Prepared
    body: Json
    """As it was sent, with the provider's own rules applied."""
    sent_at: float
    result: Reply | UpstreamError
    hidden_usage: dict[int, Usage] = field(default_factory=dict)
    """By round, the usage that the client does not get as it was reported."""

    @property
    def billed(self) -> Usage | None:
        """Returns the usage of all rounds once the reply has ended, if the reply itself does not give that."""
        return reduce(add, self.hidden_usage.values()) if self.hidden_usage else None
