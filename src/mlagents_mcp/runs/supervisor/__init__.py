"""The process that starts one launch's trainer, watches it, stops it and records how it ended."""

# Job scripts that wait in a Slurm queue import `main` from this package, so it has to stay here.
from mlagents_mcp.runs.supervisor.process import main

__all__ = ["main"]
