"""The `context-mode run` command, which starts a client and a proxy that lives as long as it does.

`clients` finds where the client's requests would go, and how to send them to the proxy instead. `sidecar` starts the
proxy, `foreground` runs the client, and `report` says at the end what the proxy counted in its `ledger`.
"""

from context_mode.cli.run.cli import command

__all__ = ["command"]
