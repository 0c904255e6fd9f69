"""Turns text into vectors, with a local model or a remote one."""
