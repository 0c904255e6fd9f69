"""The admin API under `/context`, and the inspector at `/ui`."""
