"""Work beside the event loop: long computations, and jobs that no request waits for."""
