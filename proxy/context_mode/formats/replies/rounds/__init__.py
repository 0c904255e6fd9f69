"""A tool that the proxy answers itself: how each format offers it, and how several rounds become one answer.

The client resends the answer without the hidden calls. Reasoning that was made after one is bound to a past that
will then be gone, so it is left out. The client is told the first round's prompt, which is the one that it sent.
"""
