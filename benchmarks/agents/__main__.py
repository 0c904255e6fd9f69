"""Real coding agents, started by `context-mode run`, work far past the window of a scripted model.

python -m benchmarks.agents [--clients claude codex opencode] [--setups native bridged ...] [--keep FOLDER]

It fails unless each client finishes every step without compacting itself, the model refuses nothing, and each prompt
holds the tasks, the project's rules and the whole of the newest result. The clients have a fresh HOME, a cleared
environment and dummy keys, and can reach only loopback.
"""

import re
import sys
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.agents import isolation
from benchmarks.agents.clients import CLIENTS
from benchmarks.agents.trial import SETUPS, Trial
from benchmarks.report import flags, print_table

COLUMNS = ["client", "setup", "turn", "steps", "history", "largest prompt", "cached", "refusals", "result"]
NUMBER = re.compile(r"\d+")


def read_options():
    parser = flags(__doc__, steps=(60, "tool steps of 2,000 tokens"), window=(40_000, "the model's window"))
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=["claude", "codex"], help="(claude codex)")
    meanings = "; ".join(f"{name}: {meaning}" for name, meaning in SETUPS.items())
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS)[:4], help=f"{meanings} (four)")
    parser.add_argument("--programs", type=Path, help="where npm installs the clients (the user's cache)")
    parser.add_argument("--keep", type=Path, help="a new folder, outside the project, to keep the prompts and logs in")
    return parser.parse_args()


def one_of_each(problems):
    """Of those that differ only in their numbers, the last."""
    return {NUMBER.sub("", problem): problem for problem in problems}.values()


def main(options, folder):
    rows, problems = [], []
    for name, setup in product(options.clients, options.setups):
        client = CLIENTS[name]
        if setup == "subscription" and not client.subscription_model:
            continue
        for outcome in Trial(client, setup, options, folder / f"{name}-{setup}").outcomes():
            sizes = (outcome.steps, outcome.history, outcome.largest_prompt, f"{outcome.cached_share:.0%}")
            result = "FAILED" if outcome.problems else "ok"
            rows.append([f"{name} {client.package[1]}", setup, outcome.name, *sizes, len(outcome.refusals), result])
            problems += [
                f"FAILED: {name}, {setup}, {outcome.name}: {problem}" for problem in one_of_each(outcome.problems)
            ]
    print_table(COLUMNS, rows)
    return "\n".join(problems) or 0


if __name__ == "__main__":
    options = read_options()
    options.programs = (options.programs or isolation.DEFAULT_FOLDER).absolute()
    if not isolation.is_isolated():
        isolation.install(options.programs, [CLIENTS[name].package for name in options.clients])
        isolation.restart_isolated("--programs", str(options.programs))
    if options.keep:
        options.keep.mkdir(parents=True)
        sys.exit(main(options, options.keep.absolute()))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(options, Path(folder)))
