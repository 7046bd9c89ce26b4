"""Shrinking Micro's arena. None of these passes changes a bit of the outputs."""
