"""Remembers a person beyond one conversation. It only appends: what it hides gets a mark that an operator can undo.

memory, rules                       the way in, for conversations and for long-term rules
reading, secrets, placing           from a request to stored messages
forgetting, wordings                what is hidden, and the requests that are known by their wording
records, store                      what is stored, and this process's cache of it
index, selection, quoting           from a question to the block in its prompt
"""
