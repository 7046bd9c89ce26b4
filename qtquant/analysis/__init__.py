"""Measuring results, finding the layers at fault, searching under a budget, and reporting."""
