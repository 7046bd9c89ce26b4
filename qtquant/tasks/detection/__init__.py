"""Models that find objects: their heads, the suppression of repeated boxes, and average precision."""

from qtquant.tasks.detection.task import Detection

__all__ = ["Detection"]
