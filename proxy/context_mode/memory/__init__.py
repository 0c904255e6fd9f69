"""What is remembered of a person beyond one conversation. It is quoted with its date, and never summarised.

Memory is append-only. Only an operator and expiry remove anything; all else is a mark that an operator can undo.

    memory, rules                        the way in, for conversations and for long-term rules
    reading, secrets, placing, writer    from a request to stored messages
    forgetting                           what is hidden
    records, store, people               what is stored, and this process's cache of it
    index, finding, selection, packing, quoting
                                         from a question to the block in its prompt
    wordings, rule_wording               what is judged by words
"""
