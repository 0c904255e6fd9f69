"""What an agent needs of the steps that a cut hides. It is read afresh each time, so no compaction wears it down.

steps        each call with its result, and what that result states
tasks        the request in hand, and how earlier ones ended
client_text  what the client said for the whole session: rule files, skills, the working directory
files        which files a step changed or read
file_text    a file's newest state, from its reads and edits
material     the files, plans and reports that stay whole
todos, ids   the to-do list; what later calls may need
state, page  the working state: which lines fit the budget, and their text
"""
