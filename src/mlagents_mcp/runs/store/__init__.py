"""What is stored about a run. `RunStore` makes every write to it."""
