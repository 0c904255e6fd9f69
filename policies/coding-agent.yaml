# Coding agents: long tool loops, in which most tokens are tool output.
extends: default

max_context: 200k         # a million-token prompt costs more than it helps
client_compacts: true     # without the proxy, an agent would summarise its own history

compaction:
  early: 32k              # a finished task is seldom needed word for word
  tail: 15%               # the files just read are the ones about to be edited
  keep_last: 8

summary:
  max_tokens: 4000        # room for what was done, what failed, and the paths
  deadline: 30s

recall:
  tool: true              # the model can read back any output that was shortened

knowledge:
  collections: []         # an agent has its own ways to read files
