"""The importer of Keras files. Whatever can be refused without TensorFlow is, before that is imported."""

import gc
from pathlib import Path

from qtquant.graph import Model
from qtquant.importers.base import Framework, Imported, Importer, ImportOptions
from qtquant.importers.keras.files import read_keras_file
from qtquant.importers.keras.loading import load_keras
from qtquant.importers.tf.errors import explaining


def _load(path: Path, options: ImportOptions) -> Imported:
    file = read_keras_file(path, allow_code=options.allow_code)
    from qtquant.importers.keras import qkeras
    from qtquant.importers.keras.layers import import_layers

    with explaining(path):
        if qkeras.is_qkeras(file):
            traced, title = qkeras.import_qkeras(file, options), "QKeras"
        else:
            traced = import_layers(load_keras(file, allow_code=options.allow_code), options)
            title = "Keras 2" if file.is_legacy else "Keras 3"
    # A Keras model refers to itself, so its weights would stay beside those of the next copy.
    gc.collect()
    framework = _open_framework(path, options, traced.model)
    return Imported(traced.model, title, framework=framework, findings=traced.findings)


def _open_framework(path: Path, options: ImportOptions, model: Model) -> Framework:
    """A copy of its own, because the import unrolls the layers of its copy and changes their precision."""
    file = read_keras_file(path, allow_code=options.allow_code)
    from qtquant.importers.keras import qkeras
    from qtquant.importers.keras.calling import keras_framework

    load = qkeras.load_qkeras if qkeras.is_qkeras(file) else load_keras
    with explaining(path):
        return keras_framework(load(file, allow_code=options.allow_code), model)


IMPORTER = Importer(_load, _open_framework)
