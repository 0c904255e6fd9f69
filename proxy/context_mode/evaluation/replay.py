"""Sends conversations through the engine, request by request, as their clients once did. No model is called."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from context_mode.context.material.listing import Listing
from context_mode.context.policy import Mode
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.standalone import DEFAULT_MODEL, build, standalone
from context_mode.engine.turn import Prepared, Turn
from context_mode.errors import ConfigError, ContextLengthError
from context_mode.evaluation.cases import Conversation
from context_mode.formats.entries import entry_of, read_message
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.sessions.records import Layers
from context_mode.upstream.routes import Route
from context_mode.upstream.tokenizers import tokenizer_for
from context_mode.upstream.traits import Catalog

DEFAULT_WINDOW = 4096


@dataclass(frozen=True)
class ReplayStep:
    """One request. In a tool loop a turn has several: `12`, `12.2`, `12.3`."""

    turn: str
    length: int
    newest: str
    route: str = "refused"
    reason: str = ""
    window: int | None = None
    tokens_before: int = 0
    tokens_after: int = 0
    layers: Layers = field(default_factory=Layers)
    compacted: bool = False
    folded: int = 0
    pins: tuple[str, ...] = ()
    recalled_turns: tuple[int, ...] = ()
    fallbacks: tuple[str, ...] = ()
    material: tuple[Listing, ...] = ()


@dataclass(frozen=True)
class Replayed:
    conversation: Conversation
    model: str
    options: Options
    steps: list[ReplayStep]
    prompt: list[Json]
    """What the last step sends."""

    @property
    def window(self) -> int | None:
        return next(filter(None, (step.window for step in self.steps)), None)


@dataclass(frozen=True)
class Replayer:
    """Replays conversations. A setting that is None is taken from each conversation."""

    model: str | None
    window: int | None
    policies: Path | None
    policy: str | None
    mode: Mode | None

    async def run(
        self, conversations: Sequence[Conversation], on_step: Callable[[], object], last_turn: str | None = None
    ) -> list[Replayed]:
        done: dict[int, Replayed] = {}
        windows = list(map(self._window, conversations))
        for window in dict.fromkeys(windows):
            async with standalone(Config(window=window, policies=self.policies, calls_models=False)) as engine:
                for number in (number for number, own in enumerate(windows) if own == window):
                    done[number] = await self._walk(engine, conversations[number], number, on_step, last_turn)
        return [done[number] for number in sorted(done)]

    def _window(self, conversation: Conversation) -> int | None:
        """Returns the window to replay in, or None to leave it to the policy and the model."""
        if window := self.window or conversation.window:
            return window
        return None if self.model or listed_window(conversation.model or "") else DEFAULT_WINDOW

    async def _walk(
        self, engine: Engine, conversation: Conversation, number: int, on_step: Callable[[], object], last: str | None
    ) -> Replayed:
        model = self.model or conversation.model or DEFAULT_MODEL
        name, policy = engine.policies.choose(self.policy or conversation.policy, model)
        # Under a tenant of its own, no other conversation's compactions serve it.
        options = Options(f"replay-{number}", policy=name, mode=self.mode or policy.mode)
        steps = []
        prompt: list[Json] = []
        for turn, length in requests_in(conversation):
            step = ReplayStep(turn, length, conversation.newest_text(length)[:200])
            step, prompt = await _sent(engine, conversation.request(model, length), options, step)
            steps.append(step)
            on_step()
            if turn == last:
                break
        return Replayed(conversation, model, options, steps, prompt)


_catalog = cache(Catalog.read)


def listed_window(model: str) -> int | None:
    """Returns the model's window in LiteLLM's table."""
    provider, _, name = model.rpartition("/")
    return _catalog().entry(Route(model, name, provider or "openai")).get("max_input_tokens")


def requests_in(conversation: Conversation) -> Iterator[tuple[str, int]]:
    """Yields each request's name and length."""
    turn = step = counted = 0
    for length in conversation.request_lengths():
        opened = sum(entry_of(message).role == "user" for message in conversation.messages[counted:length])
        turn, step, counted = turn + opened, 1 if opened else step + 1, length
        yield (str(turn) if step == 1 else f"{turn}.{step}"), length


async def _sent(engine: Engine, request: Request, options: Options, step: ReplayStep) -> tuple[ReplayStep, list[Json]]:
    try:
        built = await build(engine, request, options)
    except ContextLengthError as error:
        return replace(step, reason=str(error)), []
    if built:
        return _described(step, *built), built[1].prompt.messages
    return _forwarded(step, engine, request), request.messages


def _described(step: ReplayStep, turn: Turn, prepared: Prepared) -> ReplayStep:
    if prepared.target.limits.window is None:
        raise ConfigError(f"The window of {turn.request.model!r} is not known. Give it with --window.")
    compaction, hits = prepared.compaction, prepared.brought.recalled
    return replace(
        step,
        route=prepared.route,
        reason=prepared.reason,
        window=prepared.target.limits.window,
        tokens_before=prepared.tokens_before,
        tokens_after=prepared.layers.total,
        layers=prepared.layers,
        compacted=prepared.compacted,
        folded=compaction.cut.at,
        pins=tuple(pin.text for pin in prepared.head.pins),
        recalled_turns=tuple(sorted({turn.transcript.turns[hit.position] for hit in hits})),
        fallbacks=turn.fallbacks.names,
        material=tuple(prepared.material),
    )


def _forwarded(step: ReplayStep, engine: Engine, request: Request) -> ReplayStep:
    tokenizer = tokenizer_for(request.model)
    sizes = (read_message(message, engine.reader).size(tokenizer) for message in request.messages)
    size = request.schema_tokens(tokenizer) + sum(sizes)
    return replace(
        step, route="off", reason="forwarded untouched", tokens_before=size, tokens_after=size, layers=Layers(tail=size)
    )
