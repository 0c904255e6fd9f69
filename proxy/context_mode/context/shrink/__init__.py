"""Smaller stand-ins for single messages: stubs for old output, and excerpts of whatever is too large."""
