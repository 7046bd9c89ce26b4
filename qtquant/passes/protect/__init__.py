"""Rewrites of the float model that keep small values from sharing a scale with large ones."""
