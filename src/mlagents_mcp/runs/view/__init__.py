"""A read-only look at a run: its state, logs and players."""
