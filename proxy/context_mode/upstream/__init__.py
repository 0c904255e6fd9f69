"""Reaches the models, and makes them all look like OpenAI's.

`routes` says where a model name leads, `dialects` fits a body to that provider's rules, and `gateway` sends it:
through `relay` where the server speaks OpenAI's format, else through LiteLLM in `translation`. Either way one
call is made and one `Reply` comes back. Only the operator chooses a host or a key.
"""
