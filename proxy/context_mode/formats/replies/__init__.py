"""What comes back in each format: answers, streams, usage and errors.

`known.replies_of` gives a format's `Replies`. Reading never raises: rubbish is an empty `Answer`.
"""
