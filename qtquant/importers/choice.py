"""The importer for each kind of file. Each is imported when it is first needed, since TensorFlow takes seconds."""

from qtquant.importers.base import Importer
from qtquant.importers.sniff import Kind


def importer_for(kind: Kind) -> Importer:
    match kind:
        case Kind.TFLITE:
            from qtquant.importers.tflite import IMPORTER
        case Kind.KERAS_ARCHIVE | Kind.KERAS_HDF5:
            from qtquant.importers.keras.importer import IMPORTER
        case Kind.ONNX:
            from qtquant.importers.onnx.importer import IMPORTER
        case Kind.SAVED_MODEL:
            from qtquant.importers.saved_model import IMPORTER
    return IMPORTER
