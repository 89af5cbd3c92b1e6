"""Starting a run anew or from a checkpoint: the request, the plan, the checks and the start."""
