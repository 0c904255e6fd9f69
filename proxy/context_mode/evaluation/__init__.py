"""Tries the engine on conversations that people already have.

`reading` turns files into `conversations`, and a coding agent's also has `recordings` of its usage. `replay` and
`savings` do the work of their commands. For `eval`, `comparison` sends requests to the `contenders` and keeps `scores`.
"""
