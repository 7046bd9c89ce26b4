"""Model files in and out."""

from qtquant.formats.loading import load_model

__all__ = ["load_model"]
