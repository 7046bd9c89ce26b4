"""A short key that stands for some plain values."""

import hashlib


def digest(*parts: object) -> str:
    """Their `repr` must be exact and complete. An array's is not: give its `Constant`'s id, or its bytes."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()
