"""The summary: a model's notes on the folded messages. They are marked as a model's, and code checks each line.

prompts      what the summariser is asked
pieces       the messages as it is shown them, when it cannot read them from the cache
draft        how its reply is read, or rejected
checking     the lines of a draft that the conversation bears out
notes        what fits the budget, as the text that is sent
corrections  an operator's changes, which carry over to later summaries
"""
