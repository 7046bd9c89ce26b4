"""For Android: the metadata by which MediaPipe Tasks prepare a model's input and name its answers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtquant.data import Samples
from qtquant.data.samples import Preprocessing
from qtquant.errors import RunError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.formats.tflite import metadata
from qtquant.formats.tflite.description import Content, LabelKind, TensorDescription, description_bytes
from qtquant.graph import Editor, Graph, Model, Node, Op, Tensor
from qtquant.numerics.arrays import Array
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.recipe import Recipe
from qtquant.recipe.data import Convention, DataSettings
from qtquant.recipe.task import TaskSettings
from qtquant.tasks import recognize_job
from qtquant.tasks.mediapipe import BOX_COLUMNS, is_by_channel, is_post_processed, mediapipe_task
from qtquant.tasks.usage import Usage, read_classes, task_by_form

_LABELS_FILE = "labels.txt"


@dataclass(frozen=True)
class DescribeSettings:
    data: DataSettings
    task: TaskSettings
    samples: Samples | None
    # The samples' fingerprint is of their values alone.
    class_names: tuple[tuple[int, str], ...]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        samples = None if samples is None or samples.random else samples
        names = samples.class_names if samples else read_classes(recipe.task.classes)
        return cls(recipe.data, recipe.task, samples, tuple(names.items()))


def _describe(model: Model, context: Context[DescribeSettings]) -> Model:
    usage = _usage(context)
    task = mediapipe_task(model, usage)
    if task.name and is_by_channel(usage.preprocessing[0].convention):
        model, usage = _with_own_normalization(model, usage.preprocessing[0].convention, context), usage.of_pixels()
    if task.obstacle:
        # Most models are called through LiteRT, so this is only a warning where the recipe is in the way.
        severity = Severity.WARNING if task.remedies else Severity.NOTE
        text = f"MediaPipe Tasks cannot run this file, so call it through LiteRT: {task.obstacle}"
        context.findings.append(Finding(Code.NOT_FOR_MEDIAPIPE, text, remedies=task.remedies, severity=severity))
    else:
        context.changed(f"Describe it for MediaPipe's {task.name}")
        mean, std = (np.ravel(part)[0] for part in usage.preprocessing[0].convention[:2])
        text = f"The metadata has MediaPipe's {task.name} give the file (pixel − {mean:g}) / {std:g}."
        context.findings.append(
            Finding(Code.PIXEL_INPUT, text, Subject.setting("data.preprocessing"), severity=Severity.NOTE)
        )
    if metadata.METADATA_NAME in model.metadata and not task.name:
        context.declined("The source's own metadata is kept")
        return model
    labels = _label_lines(usage, context)
    segmenter = usage.segmenter if task.name else None
    content = description_bytes(
        [
            _input(model.main.tensors[name], steps)
            for name, steps in zip(model.main.inputs, usage.preprocessing, strict=True)
        ],
        _outputs(model.main, usage, has_labels=bool(labels)),
        segmenter_sigmoid=segmenter.cut == 0 if segmenter else None,
    )
    attachments = {_LABELS_FILE: "".join(f"{label}\n" for label in labels).encode()} if labels else {}
    return replace(model, metadata={**model.metadata, metadata.METADATA_NAME: content}, attachments=attachments)


def _with_own_normalization(model: Model, convention: Convention, context: Context[object]) -> Model:
    """MediaPipe gives RGB, and refuses a mean or std for each channel. So the file's first operators see to those."""
    editor = Editor(model.main)
    inner = editor.tensors[editor.inputs[0]]
    pixels = editor.add_tensor(replace(inner, name="pixels"))
    editor.update_tensor(replace(editor.tensors[pixels], stored_name=inner.file_name))
    editor.update_tensor(replace(inner, stored_name="normalized"))
    editor.inputs = [pixels]
    factor, offset = (
        np.divide(term, convention.std)
        for term in (metadata.PIXELS.std, np.subtract(metadata.PIXELS.mean, convention.mean))
    )
    steps: list[tuple[Op, Array]] = [(Op.REVERSE_V2, np.array([3], np.int32))] if convention.bgr else []
    steps += [(Op.MUL, np.full(3, factor, np.float32)), (Op.ADD, np.full(3, offset, np.float32))]
    for op, operand in steps:
        name = f"normalize {op.label}"
        result = inner.name if op is Op.ADD else editor.add_tensor(replace(inner, name=name))
        editor.add_node(Node(name, op, (pixels, editor.add_constant(f"{name} operand", operand)), (result,)))
        pixels = result
    text = "The file takes RGB from −1 to 1 and normalizes each channel itself, which MediaPipe cannot do."
    context.findings.append(Finding(Code.PIXEL_INPUT, text, Subject.tensor(inner.name), severity=Severity.NOTE))
    return metadata.with_folded_convention(model.with_graph(0, editor.finish()), convention)


def _usage(context: Context[DescribeSettings]) -> Usage:
    settings, source, names = context.settings, context.source, dict(context.settings.class_names)
    task = task_by_form(source.model, settings.task, names)
    if settings.samples:
        try:
            task = recognize_job(source.original, settings.samples, settings.task).tasks[0]
        except RunError as error:
            context.declined(f"The task was not recognized: {error}")
    return Usage.of(source.model, settings.data, settings.samples, task, names)


def _label_lines(usage: Usage, context: Context[object]) -> list[str]:
    """MediaPipe wants exactly one line for each channel."""
    task = usage.classifier or usage.segmenter
    if not usage.class_names:
        if task or usage.reading:
            text = "The file has no labels; class folders or task.classes give them."
            context.findings.append(
                Finding(Code.NO_CLASS_NAMES, text, Subject.setting("task.classes"), severity=Severity.NOTE)
            )
        return []
    lines = [" ".join(name.split()) or str(index) for index, name in enumerate(usage.class_names)]
    # A single value is the score of the second class.
    return lines[1:] if task and task.cut is not None else lines


def _input(tensor: Tensor, steps: Preprocessing) -> TensorDescription:
    if not steps.is_of_pixels or len(tensor.shape) != 4 or tensor.shape[3] not in (1, 3) or steps.convention.bgr:
        return TensorDescription(name=tensor.file_name)
    mean, std = (part.tolist() for part in np.broadcast_arrays(*map(np.atleast_1d, steps.convention[:2])))
    return TensorDescription(
        name="image", content=Content.IMAGE, is_colour=tensor.shape[3] == 3, normalization=(mean, std)
    )


def _outputs(graph: Graph, usage: Usage, *, has_labels: bool) -> list[TensorDescription]:
    outputs = [TensorDescription(name=graph.tensors[name].file_name) for name in graph.outputs]
    by_place, by_value = ((_LABELS_FILE, kind) if has_labels else None for kind in LabelKind)
    if (
        (reading := usage.reading)
        and reading.classes
        and reading.count_output is not None
        and is_post_processed(reading, graph)
    ):
        # MediaPipe tells them apart by these names.
        boxes = TensorDescription(
            name="location", content=Content.BOXES, box_columns=BOX_COLUMNS[reading.form], axes=(2, 2)
        )
        outputs[reading.boxes.outputs[0]] = boxes
        outputs[reading.classes.outputs[0]] = TensorDescription(name="category", labels=by_value, axes=(2, 2))
        outputs[reading.scores.outputs[0]] = TensorDescription(name="score", axes=(2, 2))
        outputs[reading.count_output] = TensorDescription(name="number of detections")
    elif reading:
        at = reading.scores.outputs[0]
        outputs[at] = replace(outputs[at], labels=by_value)
    elif task := usage.segmenter:
        at = task.outputs[0]
        outputs[at] = replace(outputs[at], content=Content.IMAGE, labels=by_place, axes=(1, 2))
    elif usage.task:
        at = usage.task.outputs[0]
        outputs[at] = replace(outputs[at], labels=by_place)
    return outputs


DESCRIBE = Pass(
    id=PassId.DESCRIBE,
    stage=Stage.PACKAGE,
    run=_describe,
    settings=DescribeSettings.of,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
    applies=lambda recipe: recipe.profile.describes_itself,
)
