"""Chains, queues and sweeps."""
