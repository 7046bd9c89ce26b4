"""Fitting each layer's weights to their constraints, and its bias to what error remains."""
