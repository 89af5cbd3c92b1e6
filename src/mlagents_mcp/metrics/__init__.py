"""Reads TensorBoard event files into curves, and compares and plots them."""
