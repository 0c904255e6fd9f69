"""What requests cost with the proxy, and what they would have cost without it. Nothing here does I/O."""
