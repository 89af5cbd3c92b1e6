"""Stopping a run, and ending the processes that it left behind."""
