"""Saying what a model does, and what is wrong with its game, from recordings of its play."""
