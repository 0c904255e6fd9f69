"""Smaller stand-ins for single messages. Each says that something is left out.

output                  what matters in a tool's output
excerpts, segments      a message that is too large, down to its ends and what bears on the question
arguments               a call's long arguments, still valid JSON
"""
