"""Measuring models by playing them in the game, in a process that outlives its caller."""
