"""Gathering a run's facts for the checks, and saying whether it has learned."""
