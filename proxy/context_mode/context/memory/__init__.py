"""The settings of memory across conversations, which a policy holds."""
