"""Keeps what an agent needs of the steps that a cut hides. It is read afresh each time, so it never wears down.

steps        each call with its result
tasks        the request in hand, and how earlier ones ended
client_text  what the client said for the whole session: rule files, skills, the working directory
files        the files that were changed or read, in their newest state
material     the files, plans and reports that stay whole
state        the working state, with its `todos` and `ids`
"""
