"""Which of MediaPipe's Tasks can run a model, or why none can."""

from typing import NamedTuple

import numpy as np

from qtquant.data.samples import Preprocessing
from qtquant.findings import Remedy
from qtquant.graph import DType, Graph, Model, Tensor
from qtquant.recipe.data import Convention
from qtquant.tasks.detection.reading import BoxForm, Reading
from qtquant.tasks.usage import Usage

BOX_COLUMNS = {BoxForm.CORNERS: (0, 1, 2, 3), BoxForm.CORNERS_Y_FIRST: (1, 0, 3, 2)}


class MediaPipeTask(NamedTuple):
    # Of its class; empty if none runs the model.
    name: str
    # Why none does.
    obstacle: str = ""
    remedies: tuple[Remedy, ...] = ()


def mediapipe_task(model: Model, usage: Usage) -> MediaPipeTask:
    graph = model.main
    if obstacle := _input_obstacle(graph, usage):
        return obstacle
    outputs = [graph.tensors[name] for name in graph.outputs]
    if reading := usage.reading:
        if is_post_processed(reading, graph):
            return MediaPipeTask("ObjectDetector")
        return MediaPipeTask(
            "", "it decodes only the four outputs of TFLite's post-processing; the snippet decodes these"
        )
    if len(outputs) != 1:
        return MediaPipeTask("", "the model has several outputs")
    shape = outputs[0].shape
    if usage.segmenter and len(shape) == 4 and outputs[0].is_float:
        return MediaPipeTask("ImageSegmenter")
    if usage.classifier and usage.classifier.classes and len(shape) in (2, 4):
        return MediaPipeTask("ImageClassifier")
    return MediaPipeTask("", "the model is not known to be a classifier, a segmenter or a detector")


def _input_obstacle(graph: Graph, usage: Usage) -> MediaPipeTask | None:
    tensor, steps = graph.tensors[graph.inputs[0]], usage.preprocessing[0]
    if len(graph.inputs) != 1 or len(tensor.shape) != 4 or (tensor.shape[0], tensor.shape[3]) != (1, 3):
        return MediaPipeTask("", "the input is not one colour image with its channels last")
    if not steps.is_of_pixels:
        reason = "the mean and std of its pixels are not known; calibrate on images, with data.preprocessing set"
        return MediaPipeTask("", reason)
    if tensor.dtype is not DType.FLOAT32 and not _takes_pixels_as_they_are(tensor, steps):
        reason = "it writes pixels straight into an integer input, whose scale and zero point are not theirs"
        return MediaPipeTask("", reason, (Remedy("Use a float input", {"quantize.io_type": "auto"}),))
    return None


def _takes_pixels_as_they_are(tensor: Tensor, steps: Preprocessing) -> bool:
    """Whether black and white each land within a step of where they belong."""
    if tensor.dtype is not DType.UINT8 or tensor.quantization is None or is_by_channel(steps.convention):
        return False
    mean, std, _ = steps.convention
    ends = (np.array([[0], [255]]) - mean) / std
    return bool(np.abs(ends / tensor.quantization.scale + tensor.quantization.zero_point - [[0], [255]]).max() <= 1)


def is_post_processed(reading: Reading, graph: Graph) -> bool:
    are_floats = all(graph.tensors[name].is_float for name in graph.outputs)
    is_whole = reading.count_output is not None and len(graph.outputs) == 4 and not reading.boxes.transposed
    return are_floats and is_whole and reading.form in BOX_COLUMNS and reading.extent == (1, 1)


def is_by_channel(convention: Convention) -> bool:
    return convention.bgr or np.ptp(convention.mean) > 0 or np.ptp(convention.std) > 0
