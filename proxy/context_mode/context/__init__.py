"""Decides what a model is sent. There is no I/O, clock or randomness here, so equal inputs give equal bytes.

A client resends its whole conversation, which is read into a `Transcript`. While it is small, it is sent unchanged.
Past a threshold, a `Compaction` places a *cut*. The messages after it are the *tail*, and those before it are folded
away, but for the exchanges that hold *material* in use. The *head* stands in for what is folded:

    system   the client's text, and the rules of the operator's policy
    ...      the exchanges that hold material in use
    user     [the head: quoted dialogue, summary, index] + the first user message of the tail
    ...      the tail, in whole call-and-result units
    user     [recall, or material that the request points at] + the newest user message
    ...      the current tool loop

The head is frozen until the next compaction, so that the provider's prompt cache keeps matching.

`compaction.modes.plan` says when and where to cut, `compaction.writing` what the head holds, `question` how much a
request needs, and `prompt.render` builds every outgoing array.
"""
