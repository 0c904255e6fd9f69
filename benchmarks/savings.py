"""Checks `context-mode savings` against the same work done through the proxy.

python -m benchmarks.savings [--clients claude codex] [--tasks 5] [--steps 8]

A real client does a few tasks before a scripted model, once alone and once through `context-mode run`. `savings` reads
the transcripts of the first run. It fails unless the share of the cost that it foretells is within five points of the
share by the model's own records. The clients are isolated as in `benchmarks.agents`.
"""

import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from benchmarks.agents import isolation
from benchmarks.agents.clients import CLIENTS
from benchmarks.agents.script import Turn
from benchmarks.agents.trial import Trial
from benchmarks.report import flags, print_table
from context_mode.formats.answer import Usage
from context_mode.upstream.routes import Route
from context_mode.upstream.traits import Catalog, traits_of
from tests.support.proxy import run_command

WINDOW = 258_400
REPLY_TOKENS = 25
SUMMARY = "<summary>Reports were read in order.</summary>"
LARGEST_GAP = 0.05


def cost_of_work(client, setup, options, folder):
    """Has the client do the tasks, and returns what the model would bill, in uncached tokens."""
    settings = SimpleNamespace(steps=options.tasks * options.steps, window=WINDOW, programs=options.programs)
    trial = Trial(client, setup, settings, folder)
    # Alone, Claude Code reaches the limit in its settings, and asks for a summary between these tags.
    trial.model.script = lambda call: SUMMARY if "</summary>" in call.text[-4000:] else trial.reader(call)
    with trial.model:
        for task in range(options.tasks):
            words = (client.resume if task else client.begin)(f"Read the next {options.steps} reports. Batch {task}.")
            outcome, _ = trial._run(f"task {task}", words, Turn((task + 1) * options.steps, required=()))
            if outcome.steps != options.steps:
                sys.exit(f"FAILED: {client.name}, {setup}, task {task}: {outcome.problems}")
    calls = [call for call in trial.model.calls if not call.fault]
    prices = traits_of(Route("", calls[0].body["model"]), Catalog.read()).price_list
    usages = (Usage(call.tokens, REPLY_TOKENS, call.cached_tokens, call.written_tokens) for call in calls)
    return sum(map(prices.relative_cost, usages))


def main(options, folder):
    rows, gaps = [], []
    for name in options.clients:
        alone, proxied = (
            cost_of_work(CLIENTS[name], each, options, folder / name / each) for each in ("direct", "native")
        )
        printed = run_command("savings", "--json", env={"HOME": str(folder / name / "direct/home")}).stdout
        measured, foretold = proxied / alone, json.loads(printed)["cost_share"]
        rows.append([name, f"{measured:.1%}", f"{foretold:.1%}"])
        gaps.append(abs(measured - foretold))
    print_table(["client", "cost through the proxy", "as savings foretold"], rows)
    return "FAILED: the two are more than five points apart" if max(gaps) > LARGEST_GAP else 0


if __name__ == "__main__":
    parser = flags(__doc__, tasks=(5, "tasks in the session"), steps=(8, "tool steps of 2,000 tokens in a task"))
    parser.add_argument("--clients", nargs="+", choices=["claude", "codex"], default=["claude", "codex"])
    parser.add_argument(
        "--programs", type=Path, default=isolation.DEFAULT_FOLDER, help="where npm installs the clients"
    )
    options = parser.parse_args()
    if not isolation.is_isolated():
        isolation.install(options.programs, [CLIENTS[name].package for name in options.clients])
        isolation.restart_isolated("--programs", str(options.programs.absolute()))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(options, Path(folder)))
