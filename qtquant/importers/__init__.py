"""Opening a model of any format. TensorFlow is imported only for the formats that need it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qtquant.data import Samples
from qtquant.data.shapes import input_shape
from qtquant.errors import ModelError
from qtquant.formats.tflite import read_tflite
from qtquant.graph import Model
from qtquant.importers.sniff import Kind, identify
from qtquant.progress import SILENT, Progress
from qtquant.recipe.data import DataSettings


def load_model(
    path: Path,
    *,
    allow_code: bool = False,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    progress: Progress = SILENT,
) -> Model:
    """`shapes` fixes inputs of a Keras model or SavedModel, by name, before it is traced."""
    progress.begin(f"Open {path.name}")
    try:
        kind, path = identify(path)
        if kind is Kind.TFLITE:
            model = read_tflite(path.read_bytes(), str(path))
        elif kind is Kind.SAVED_MODEL:
            from qtquant.importers.saved_model import import_saved_model

            model = import_saved_model(path, allow_code, shapes or {})
        else:
            from qtquant.importers.keras_files import import_keras_file

            model = import_keras_file(path, kind, allow_code, shapes or {})
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or 'the file is truncated or damaged'}", repr(error)) from error
    return replace(model, path=path, allows_code=allow_code, remarks=(*model.remarks, *_remarks(model)))


def retraced(model: Model, settings: DataSettings, samples: Samples | None, progress: Progress = SILENT) -> Model:
    """A recurrent model of open length is a loop. Traced at a known length, it unrolls and can be quantized."""
    loops = any(node.op in ("WHILE", "UNIDIRECTIONAL_SEQUENCE_LSTM") for _, node in model.nodes())
    open_ports = [port for port in model.ports if -1 in (port.tensor.open_shape or ())[1:]]
    if not (loops and open_ports and model.path and model.format != "TFLite"):
        return model
    shapes = {port.aliases[0]: input_shape(port, model, settings, samples) for port in open_ports}
    return load_model(model.path, allow_code=model.allows_code, shapes=shapes, progress=progress)


def _remarks(model: Model) -> list[str]:
    if model.is_compiled:
        return ["it was compiled by Vela: it can be viewed, but only an Ethos-U runs it"]
    if any(
        graph.tensors[node.output].quantization
        for graph, node in model.nodes()
        if node.outputs and node.op != "QUANTIZE"
    ):
        return ["it is already quantized: view and compare it here, but convert its float source if you have that"]
    return []
