"""Smaller stand-ins for single messages. Each says that something is left out.

commands, output        which messages are a tool's output, and what matters in it
stubs                   old output, down to its errors, ids and paths
excerpts, segments      a message that is too large, down to its ends and what bears on the question
arguments               a call's long arguments, still valid JSON
rewriting               the copy of a raw message that carries the new text
"""
