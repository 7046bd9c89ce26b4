"""A run as the files that the user takes away."""
