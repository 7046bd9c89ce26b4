"""Quantization arithmetic on plain arrays. Nothing here knows about graphs or files."""
