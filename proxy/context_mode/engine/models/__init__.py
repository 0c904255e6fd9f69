"""Keeps what is known of each model, in `windows`, and makes the proxy's own calls, in `summary_calls`."""
