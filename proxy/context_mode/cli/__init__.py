"""The `context-mode` command: one file a command group. A file is imported only when its command runs."""
