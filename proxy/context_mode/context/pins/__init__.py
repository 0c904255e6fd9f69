"""Quotes the user's own sentences once their messages are folded away, where there is no room for whole turns.

pin               one quotation as it is stored, and the blocks that hold quotations
statements        the sentences that a person typed
sentence_context  what a sentence needs beside it to be understood
ranking           the general signals that say which sentences are likeliest to matter later
changes           later sentences that take an earlier one back, or may change it
choosing          the sentences that fit
conflicts         replies and new rules that go against a pin

The signals only choose what to leave out. The prompt says no more of a quotation than who said it and when.
"""
