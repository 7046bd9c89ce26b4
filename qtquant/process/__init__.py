"""A child process for work that may crash, hang or need stopping."""
