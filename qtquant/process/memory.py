"""Giving freed memory back to the system."""

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps what was freed between what was kept, and cannot use it for a larger block."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
