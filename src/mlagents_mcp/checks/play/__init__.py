"""Findings from recordings of a game being played: by a model, at random, and by doing nothing."""
