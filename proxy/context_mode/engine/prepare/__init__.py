"""Turns a client's request into the body that goes upstream."""
