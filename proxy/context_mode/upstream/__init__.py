"""Reaches the models.

`routes` says where a model name leads, and `gateway` sends a body there. It goes through `relay` if the server speaks
its format, through `bridge` if the server only chats, and through LiteLLM in `translation` if the provider has an API
of its own. One `Reply` comes back. Only the operator chooses a host or a key.
"""
