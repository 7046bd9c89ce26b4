"""Sets of images that are split into parts for training, validation and testing."""

import re
from collections.abc import Container

SPLIT_NAME = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_CALIBRATION_SPLITS = ("train", "val", "test")
_MEASURING_SPLITS = ("val", "test", "train")


def choose_split(splits: Container[str], *, measuring: bool) -> str | None:
    """Of "train", "val" and "test", the best for the role that is among these."""
    preferred = _MEASURING_SPLITS if measuring else _CALIBRATION_SPLITS
    return next((split for split in preferred if split in splits), None)
