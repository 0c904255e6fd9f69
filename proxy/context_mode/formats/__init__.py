"""The three request formats. Nothing outside this package knows the shape of one.

A `Format` splits a body into *entries*, one for each message as the decisions see it: a system text, a person's
words, one step of the model, or one tool result. An entry is JSON that holds the client's own objects, so what is
not edited goes back into the body as it came.

    chat, messages, responses   bodies: their checks, their entries, and the way back
    entries                     reads and edits one entry, through `parts` (chat and Messages) or `items` (Responses)
    content                     the lists of text and attachments that all three share
    legality, markers           where a cut may fall, and where a provider's cache is written
    chat_dialects, plain_chat   what some providers and chat templates ask of a chat body
    replies                     answers, streams, usage and errors
"""
