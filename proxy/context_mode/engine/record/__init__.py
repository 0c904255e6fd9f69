"""Does all that follows an answer. No request waits for it."""
