"""One daemon: its API, cache, workers, sandbox and metrics."""
