"""Opening a model of any format. Nothing above this package knows which it was."""

from qtquant.importers.opening import open_source
from qtquant.importers.original import Original
from qtquant.importers.source import Source

__all__ = ["Original", "Source", "open_source"]
