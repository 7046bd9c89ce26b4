"""QKeras models, without QKeras: plain layers take their weights as quantized, and quantizers become FakeQuantize."""

from qtquant.importers.keras.qkeras.importing import import_qkeras
from qtquant.importers.keras.qkeras.plain import is_qkeras
from qtquant.importers.keras.qkeras.rebuilding import load_qkeras

__all__ = ["import_qkeras", "is_qkeras", "load_qkeras"]
