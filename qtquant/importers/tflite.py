"""A `.tflite`, which is our graph already."""

from pathlib import Path

from qtquant.formats.tflite import TfliteFile
from qtquant.importers.base import Imported, Importer, ImportOptions

FORMAT = "TFLite"


def _load(path: Path, options: ImportOptions) -> Imported:
    file = TfliteFile.read(path.read_bytes(), str(path))
    return Imported(file.model, FORMAT, content=file.stored)


IMPORTER = Importer(_load)
