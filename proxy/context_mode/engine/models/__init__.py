"""Keeps what is known of each model, chooses cache lifetimes, and makes the proxy's own calls to a model."""
