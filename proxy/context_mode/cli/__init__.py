"""The `context-mode` command: one file for each group of commands. A file is imported only when its command runs."""
