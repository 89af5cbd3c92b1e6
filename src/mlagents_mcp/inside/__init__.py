"""Scripts run by the trainer's Python. They import nothing of ours."""
