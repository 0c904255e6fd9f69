# Coding agents: long tool loops, in which most tokens are tool output.
extends: default

max_context: 200k         # a million-token prompt costs more than it helps
client_compacts: true     # without the proxy, an agent would summarise its own history

compaction:
  threshold: 75%          # just before Claude Code would compact itself
  early: 16k              # a finished task's steps are seldom needed word for word
  tail: 4%                # the files in use are kept apart from this
  keep_last: 2

summary:
  deadline: 30s

recall:
  tool: true              # the model can read back any output that was shortened

knowledge:
  collections: []         # an agent has its own ways to read files
