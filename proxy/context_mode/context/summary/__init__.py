"""The summary: the memory of the folded messages, made afresh at each compaction.

    prompts, draft          what a model is asked, and how its reply is read or rejected
    checking                the lines of a draft that the conversation bears out
    speech, reports, steps  quotes from the user, the assistant and the tools, which need no model
    outdated                what was corrected or taken back
    notes, sections         one thing that could be said, its worth, and its heading
    memory                  the notes that fit the budget, as the text that is sent

A draft is only one source of notes among others, so a poor one or none loses no figure.
"""
