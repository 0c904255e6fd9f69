"""Reads the files that people have, for `replay`, `eval`, `savings` and the import of a person's memory."""
