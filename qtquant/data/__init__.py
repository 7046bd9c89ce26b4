"""Samples, labels and preprocessing."""

from qtquant.data.samples import Samples

__all__ = ["Samples"]
