"""Samples, labels and preprocessing."""

from qtquant.data.loading import DataSource, load_samples
from qtquant.data.random import random_samples
from qtquant.data.samples import Samples

__all__ = ["DataSource", "Samples", "load_samples", "random_samples"]
