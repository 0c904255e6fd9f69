"""Sends conversations through the engine, request by request, as their clients once did. No model is called."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import cache

from context_mode.context.material.listing import Listing
from context_mode.context.policy import Mode
from context_mode.engine.config import Config
from context_mode.engine.engine import Engine
from context_mode.engine.options import Options
from context_mode.engine.standalone import DEFAULT_MODEL, standalone
from context_mode.errors import ConfigError, ContextLengthError
from context_mode.evaluation.conversations import Conversation
from context_mode.evaluation.recordings import prompt_tokens
from context_mode.formats.message import Json
from context_mode.formats.request import Request
from context_mode.sessions.records import Layers
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog

DEFAULT_WINDOW = 4096

_catalog = cache(Catalog.read)


def listed_window(model: str | None) -> int | None:
    """Returns the model's window in LiteLLM's table."""
    provider, _, name = (model or "").rpartition("/")
    return _catalog().entry(Route(model, name, provider or "openai")).get("max_input_tokens") if model else None


class Engines(AsyncExitStack):
    """Starts one temporary engine for each configuration that is asked for, and stops them all on exit."""

    def __init__(self) -> None:
        super().__init__()
        self._started: dict[Config, Engine] = {}

    async def get(self, config: Config) -> Engine:
        if config not in self._started:
            self._started[config] = await self.enter_async_context(standalone(config))
        return self._started[config]


@dataclass(frozen=True)
class ReplayStep:
    """What the proxy made of one request."""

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
    pins: Sequence[str] = ()
    recalled_turns: Sequence[int] = ()
    fallbacks: Sequence[str] = ()
    material: Sequence[Listing] = ()


@dataclass
class Replay:
    conversation: Conversation
    model: str
    policy: str
    mode: Mode
    steps: list[ReplayStep] = field(default_factory=list)
    last_prompt: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Replayer:
    """Replays conversations. A setting that is None is taken from each conversation."""

    config: Config
    model: str | None
    policy: str | None
    mode: Mode | None
    last_turn: str | None

    async def run(self, conversations: Sequence[Conversation], on_step: Callable[[], object]) -> list[Replay]:
        replays = []
        async with Engines() as engines:
            for number, conversation in enumerate(conversations):
                engine = await engines.get(replace(self.config, window=self._window(conversation)))
                model = self.model or conversation.model or DEFAULT_MODEL
                name, policy = engine.policies.choose(self.policy or conversation.policy, model)
                replays.append(replay := Replay(conversation, model, name, self.mode or policy.mode))
                # Under a tenant of its own, no other conversation's compactions serve it.
                options = Options(f"replay-{number}", policy=name, mode=replay.mode)
                for turn, length in conversation.requests().items():
                    step = ReplayStep(turn, length, conversation.newest_text(length))
                    request = conversation.request(conversation.messages[:length], model=model)
                    step, replay.last_prompt = await _send(engine, request, options, step)
                    replay.steps.append(step)
                    on_step()
                    if turn == self.last_turn:
                        break
        return replays

    def _window(self, conversation: Conversation) -> int | None:
        """Returns the window to replay in, or None to leave it to the policy and the model."""
        is_known = self.model or listed_window(conversation.model)
        return self.config.window or conversation.window or (None if is_known else DEFAULT_WINDOW)


async def _send(engine: Engine, request: Request, options: Options, step: ReplayStep) -> tuple[ReplayStep, list[Json]]:
    """Returns the step with what the engine did, and the prompt that it would have sent."""
    try:
        built = await engine.build(request, options)
    except ContextLengthError as error:
        return replace(step, reason=str(error)), []
    if not built:
        size = prompt_tokens(request, engine.reader)
        step = replace(step, tokens_before=size, tokens_after=size, layers=Layers(tail=size))
        return replace(step, route="off", reason="forwarded untouched"), request.messages
    turn, prepared = built
    if prepared.target.limits.window is None:
        raise ConfigError(f"The window of {request.model!r} is not known. Give it with --window.")
    return replace(
        step,
        route=prepared.route,
        reason=prepared.reason,
        window=prepared.target.limits.window,
        tokens_before=prepared.tokens_before,
        tokens_after=prepared.layers.total,
        layers=prepared.layers,
        compacted=prepared.compacted,
        folded=prepared.compaction.cut.at,
        pins=[pin.text for pin in prepared.head.pins],
        recalled_turns=sorted({turn.transcript.turns[hit.position] for hit in prepared.brought.recalled}),
        fallbacks=turn.fallbacks.names,
        material=prepared.material,
    ), prepared.prompt.messages
