"""Choose, evaluate, deploy and prune checkpoints."""
