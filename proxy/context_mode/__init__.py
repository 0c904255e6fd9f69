"""A drop-in OpenAI-compatible proxy that keeps long conversations inside the window."""
