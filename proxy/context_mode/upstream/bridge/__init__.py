"""Serves any format from a model that only chats.

The format's converter turns the request into a chat body, and the chat reply back. It makes no call: the body goes the
way of any other, so keys, links, errors and overflows are handled once. This package imports LiteLLM, so import it only
after `Translation.start`.
"""
