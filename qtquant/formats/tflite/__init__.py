"""The TFLite flatbuffer. Tensor and buffer indices exist only here."""

from qtquant.formats.tflite.file import TfliteFile
from qtquant.formats.tflite.reader import read_tflite
from qtquant.formats.tflite.writer import write_tflite

__all__ = ["TfliteFile", "read_tflite", "write_tflite"]
