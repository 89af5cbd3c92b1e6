"""The trainer's YAML configs: reading them, resolving their settings and editing them in place."""
