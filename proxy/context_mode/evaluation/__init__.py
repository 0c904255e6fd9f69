"""Tries the engine on conversations that people already have, for `replay`, `eval` and `savings`."""
