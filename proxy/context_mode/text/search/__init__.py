"""Searches for recall, memory and documents alike. It knows texts and their numbers, and not their sources.

chunks    cuts a text into the units that are ranked and quoted
postings  files chunks under their words, and finds how much of a query each holds
query     reads what a message asks about
dialogue  ranks the chunks of conversations, and judges how much a query needs them
"""
