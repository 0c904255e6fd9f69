"""Builds the array of messages that goes upstream.

tail      a cut, and the messages that it leaves
excerpts  one message that is too large, down to its ends and what bears on the question
injected  the blocks that were put in front of earlier questions, and stay there
render    the one builder of outgoing histories
"""
