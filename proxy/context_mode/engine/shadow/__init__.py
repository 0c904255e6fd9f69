"""Runs shadow mode: a request goes as it came, and afterwards the policy is tried on it, in a session of its own."""
