"""What is remembered of a person beyond one conversation.

lasting_rules  rules that they state in several projects
stored         their conversations in the store
people         what this process holds of those
visit          a request's place in them
writer         adds an exchange, or an imported conversation
reader         brings memories for a question
memory         the last five, wired together
"""
