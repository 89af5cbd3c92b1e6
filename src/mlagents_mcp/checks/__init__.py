"""Facts in, findings out: one small function for each rule."""
