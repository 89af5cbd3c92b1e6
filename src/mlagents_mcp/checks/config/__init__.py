"""The checks of a trainer config."""
