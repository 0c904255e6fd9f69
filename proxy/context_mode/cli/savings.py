"""The `context-mode savings` command."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import fill

import click
from rich.table import Column

from context_mode.cli.conversations import tell_passed_over
from context_mode.cli.flags import TOKENS, policies_flag
from context_mode.cli.printing import counted, echo, echo_json, echo_table, figures, opening, plain_table, progress
from context_mode.costs.savings import PURPOSES, Savings
from context_mode.costs.verdict import difference
from context_mode.errors import ConfigError

SESSIONS_SHOWN = 5
WIDTH = 80


@click.command("savings")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--policy", metavar="NAME", help="Default: coding-agent.")
@policies_flag
@click.option("--window", type=TOKENS, help="Such as 200k. Default: each session's own.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every session.")
def command(
    paths: Sequence[Path], policy: str | None, policies: Path | None, window: int | None, as_json: bool
) -> None:
    """Say what the proxy would have saved on your coding sessions. Needs no key and no network, and stores nothing.

    PATHS are transcripts of Claude Code or Codex, or folders of them. Default: those in your home folder.
    """
    # The engine takes a while to load, and `--help` has no need of it.
    from context_mode.evaluation.reading.shapes import Reading
    from context_mode.evaluation.savings import SavingsReplay
    from context_mode.exports.files import sources_in

    paths = paths or _usual_folders()
    with progress("Replaying transcripts", sum(1 for _ in sources_in(paths))) as advance:
        reading = Reading(paths, on_file=advance)
        sessions, left_out = asyncio.run(SavingsReplay(policies, policy, window).run(reading.found()))
    tell_passed_over(reading.passed_over)
    if not sessions:
        lack = "has both recorded usage and a model with a known price" if left_out else "was found"
        raise ConfigError(f"No session of Claude Code or Codex in {reading.name} {lack}. For chats, use `replay`.")
    savings = Savings.of(sessions, left_out)
    if as_json:
        rows = [asdict(session) | {"cost_share": session.cost_share} for session in savings.sessions]
        echo_json(asdict(savings) | {"sessions": rows})
    else:
        _print(savings)


def _usual_folders() -> list[Path]:
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    folders = [claude / "projects", codex / "sessions", codex / "archived_sessions"]
    if not (found := list(filter(Path.is_dir, folders))):
        raise ConfigError(
            f"There are no transcripts in {folders[0]} or {folders[1]}. Name the folder that holds yours."
        )
    return found


def _print(savings: Savings) -> None:
    def amount(share: float) -> str:
        return f"{share:.0%}" if savings.paid is None else f"${share * savings.paid:,.2f}"

    echo(fill(str(savings.verdict), WIDTH, break_on_hyphens=False) + "\n")
    purposes = plain_table(Column("what for"), *figures("paid", "with the proxy"))
    for name, shares in savings.by_purpose.items():
        if any(shares):
            purposes.add_row(PURPOSES[name], *map(amount, shares))
    purposes.add_row("In all", amount(1), amount(savings.cost_share))
    echo_table(purposes)
    if len(savings.sessions) > 1:
        all_paid = sum(sum(session.paid.values()) for session in savings.sessions)
        costliest = plain_table(Column("costliest sessions"), *figures("calls", "paid", "with the proxy"))
        for session in savings.sessions[:SESSIONS_SHOWN]:
            paid, title = amount(sum(session.paid.values()) / all_paid), opening(session.title or session.id, 44)
            costliest.add_row(title, f"{session.calls:,}", paid, difference(session.cost_share))
        echo("")
        echo_table(costliest)
    echo("\n".join(["", *(fill(note, WIDTH) for note in _notes(savings))]))


def _notes(savings: Savings) -> Iterator[str]:
    def total(name: str) -> int:
        return sum(getattr(session, name) for session in savings.sessions)

    ours, theirs = (counted(total(name), "time") for name in ("proxy_compactions", "client_compactions"))
    yield f"The proxy would have compacted {ours}, where the clients did {theirs}."
    if edits := total("edits"):
        lost = total("edits_without_text")
        yield f"Of {counted(edits, 'edit')}, {lost:,} would have lacked their file's text and needed another read."
    dearer = [session.cost_share for session in savings.sessions if session.cost_share >= 1.01]
    if dearer and len(savings.sessions) > 1:
        yield f"{counted(len(dearer), 'session')} would have cost more, at worst {difference(max(dearer))}."
    if refused := total("refused"):
        yield f"The policy would have refused {counted(refused, 'call')}, counted here at what was paid."
    if savings.left_out:
        yield f"Left out: {counted(savings.left_out, 'session')} with no recorded usage or no known price."
    for model, earlier in {m: e for session in savings.sessions for m, e in session.priced_as.items()}.items():
        yield f"{model} has no listed price, so it is priced as {earlier}."
    prices = (
        "These are list prices." if savings.paid is not None else "The model has no listed price, so these are shares."
    )
    plan = " On a subscription, you save usage and not money." * bool(total("has_subscription"))
    yield f"{prices}{plan} This assumes the same replies."
