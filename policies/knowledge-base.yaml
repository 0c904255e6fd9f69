# Questions about documents: exact passages matter more than a summary of the chat.
extends: default

mode: retrieval           # never calls a model to summarise

rules:
  - When you use a passage from the knowledge block, name its source.

knowledge:
  collections: [default]  # fill it with `context-mode knowledge add`
  passages: 5
  max_tokens: 4000
