"""Trying the engine on conversations from files: what each turn would send, and what survives.

`files` and `formats` turn a file into cases. `replay` walks one conversation turn by turn. `run` puts each
case's probes to the `contenders`, which are policies and `baselines`, and `scoring` says what each kept.
"""
