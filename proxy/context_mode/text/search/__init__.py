"""One search for recall, memory and documents.

    chunks     cuts a text into the units that are ranked and quoted
    keys       what a chunk is filed under
    postings   which chunks hold which keys
    query      what a message asks about
    matching   how much of a query each chunk holds
    vectors    how near each chunk is in meaning
    dialogue   ranks the chunks of conversations
    need       judges how much of its budget a query deserves
    documents  splits a document into passages under their headings
    relevance  judges whether such a passage bears on a query

It knows texts and their numbers, and nothing of where they are from.
"""
