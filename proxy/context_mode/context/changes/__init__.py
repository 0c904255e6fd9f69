"""Finds what a person said later that changes what they said before, for pins and recall alike.

    statements    the sentences that a person typed
    withdrawals   a later sentence plainly names an earlier one, and takes it back
    sequels       later sentences that share a subject with an earlier one

Only a withdrawal is grounds for leaving a sentence out. A sequel is a guess, so it is quoted along with the earlier
sentence, and the model that reads both decides.
"""

from context_mode.context.changes.sequels import Changes

__all__ = ["Changes"]
