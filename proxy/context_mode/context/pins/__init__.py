"""Pins: the user's own sentences, quoted word for word once their messages are folded away.

    pin         one quotation, as it is stored
    ranking     the general signals that say which sentences are likeliest to matter later
    sentence_context  what a sentence needs beside it to be understood
    choosing    the sentences that fit
    quoting     their blocks in the prompt
    standing    the rules in force between compactions
    fitting     pins from outside the transcript that fit
    conflicts   replies and new rules that go against a pin

Nothing here decides what a sentence means. The signals only choose what to leave out when room is short, and the prompt
says no more of a quotation than who said it and when.
"""
