"""Opening a model file of any kind."""

from dataclasses import replace
from pathlib import Path

from qtquant.errors import ModelError
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Model
from qtquant.progress import SILENT, Progress


def load_model(path: Path, *, allow_code: bool = False, progress: Progress = SILENT) -> Model:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    return replace(read_tflite(content, str(path)), path=path)
