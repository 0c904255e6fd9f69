"""Decides what a model is sent. No I/O, clock or randomness: equal inputs give equal bytes.

A client resends its whole conversation, which is read into a `Transcript`. While it is small it
goes upstream as it came. Past a threshold a `Compaction` places a *cut*: messages before it are
folded away, and those after it are the *tail*. What must outlive the cut rides in the *head*:

    system   the client's text, and the rules of the operator's policy
    user     [pins, summary, a note of what is left out] + the first kept user message
    ...      the tail, in whole call-and-result units
    user     [recall] + the newest user message
    ...      the current tool loop

*Pins* are the user's rules, word for word. The *summary* is the memory of the rest. *Recall*
brings folded text back for one question. The head is frozen until the next compaction, so that
the provider's prompt cache keeps matching.

`modes` says when to compact, `cuts` where, `compaction` what is kept, and `render` builds every
outgoing array.
"""
