"""What an operator can see and do, with no HTTP in it.

Each action is one function that takes an `Admin`, and `server/admin_api.py` lists its route. The actions are in
`sessions`, `edits`, `checkpoints`, `requests`, `memory`, `knowledge` and `stats`. Their answers are in the `*_types`
modules, which the command line reads too.
"""
