"""Keeps a model's notes on the folded messages. They are marked as a model's, and code checks each line.

prompts      what the summariser is asked, and the messages as it is shown them
draft        how its reply is read, or rejected
notes        the lines of a draft that the conversation bears out, as far as they fit
corrections  an operator's changes, which carry over to later summaries
"""
