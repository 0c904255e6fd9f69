"""Pins: the rules, preferences and decisions that a user states, kept word for word."""
