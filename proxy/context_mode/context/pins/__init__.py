"""Pins: the rules, preferences and decisions that a user states, kept word for word.

    prose, pasted       which sentences of a message are the user's own
    english, chinese    whether one sentence binds later turns, read from its grammar (`reading`)
    statements          which sentences make one pin: records, lists, a rule and its neighbour
    asides              what else comes with a request, kept on the benefit of the doubt
    claims, choices     what a pin is for or against, so that two can be compared
    withdrawals         what a later message takes back
    standing            the pins in force
    fitting             those that fit the budget, and their block
    conflicts, breaches replies and new rules that go against a pin
    lasting             rules that outlive a conversation

The two possible errors are not equal. A needless pin costs a few tokens, and a lost rule costs the
user's trust. So a doubtful sentence is pinned with a low weight, and a doubtful retraction is pinned
beside its rule rather than allowed to remove it.
"""
