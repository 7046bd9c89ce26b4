"""The figures of one model, all taken from its written bytes."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from qtquant.backends import micro, vela
from qtquant.backends.executor import to_stored
from qtquant.backends.interpreter import Interpreter
from qtquant.data import Samples, random_samples
from qtquant.errors import DataError, RecipeError, RunError
from qtquant.formats.tflite import write_tflite
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model
from qtquant.graph.expand import expand
from qtquant.graph.memory import peak_activation_bytes
from qtquant.graph.versions import operator_version
from qtquant.measure.outputs import Answers, feed_for, needs_micro, score
from qtquant.numerics.arrays import Array
from qtquant.passes.compress.encoding import deflate
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.support import LACKING, ON_CPU, shortfalls

_TIMED_SECONDS = 0.15
_MICRO_SAMPLES = 16


@dataclass(frozen=True)
class Measurement:
    """None stands for what was not measured; `remarks` says why."""

    bytes: int
    operators: int
    float_operators: int
    peak_activation_bytes: int
    # The version that a runtime needs of each operator.
    operator_versions: dict[str, int]
    deflated_bytes: int | None = None
    samples: int = 0
    # In percent.
    top1: float | None = None
    agreement: float | None = None
    # The mean over the outputs.
    sqnr_db: float | None = None
    output_sqnr_db: list[float] = field(default_factory=list)
    # On this computer, with one thread.
    latency_ms: float | None = None
    micro_arena_bytes: int | None = None
    micro_agreement: float | None = None
    vela_flash_bytes: int | None = None
    vela_sram_bytes: int | None = None
    vela_weight_bytes: int | None = None
    vela_ms: float | None = None
    # By node name, where the target lacks its kernel or leaves it to the CPU.
    shortfalls: dict[str, str] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    answers: Answers | None = None
    # Figures from different samples must not be compared.
    samples_id: str = ""

    def with_remark(self, remark: str) -> "Measurement":
        return replace(self, remarks=(*self.remarks, remark))


def file_content(model: Model) -> bytes:
    """An opened `.tflite` counts at its own size, which may be larger than our writer would make it."""
    if model.path and model.format == "TFLite" and model.path.is_file():
        return model.path.read_bytes()
    return write_tflite(model)


def describe(model: Model, content: bytes, recipe: Recipe) -> Measurement:
    """What can be told without running the model."""
    written = model.map_graphs(expand)
    nodes = list(written.nodes())
    versions: dict[str, int] = {}
    for graph, node in nodes:
        versions[node.kind] = max(versions.get(node.kind, 1), operator_version(graph, node))
    in_float = [
        node
        for graph, node in nodes
        if node.outputs and graph.tensors[node.output].is_float and node.op != "DEQUANTIZE"
    ]
    return Measurement(
        bytes=len(content),
        operators=len(nodes),
        float_operators=len(in_float),
        peak_activation_bytes=peak_activation_bytes(written.main),
        operator_versions=dict(sorted(versions.items())),
        shortfalls=shortfalls(model, recipe.profile),
    )


def measure(
    original: Model, model: Model, content: bytes, samples: Samples | None, recipe: Recipe, progress: Progress = SILENT
) -> Measurement:
    result = replace(
        describe(model, content, recipe),
        samples_id=samples.source_id if samples else "",
        deflated_bytes=len(deflate(content)),
    )
    try:
        trial = samples.at_most(_MICRO_SAMPLES) if samples else random_samples(model, recipe.data, 1)
        batch = trial.read(trial.positions)
        batch = feed_for(original, model, batch) if samples else batch
        inputs = [to_stored(batch[name], model.main.tensors[name]) for name in model.main.inputs]
        result = replace(result, latency_ms=_latency(model, [values[0, ...] for values in inputs]))
        if samples:
            result = _with_accuracy(result, original, model, samples, progress)
    except (RunError, DataError, RecipeError) as error:
        return result.with_remark(f"not run: {error}")
    if model is original or recipe.profile.runtime != "micro":
        return result
    if recipe.profile.accelerator:
        return _with_vela(result, model, recipe.profile.accelerator, progress)
    return _with_micro(result, model, content, inputs, progress)


def _latency(model: Model, inputs: list[Array]) -> float:
    interpreter = Interpreter(write_tflite(model.map_graphs(decoded), share_constants=False))
    interpreter.run(inputs)
    seconds: list[float] = []
    while len(seconds) < 3 or (sum(seconds) < _TIMED_SECONDS and len(seconds) < 200):
        interpreter.feed(inputs)
        start = time.perf_counter()
        interpreter.invoke()
        seconds.append(time.perf_counter() - start)
    # Whatever else the computer does only ever adds time.
    return 1000 * min(seconds)


def _with_accuracy(
    result: Measurement, original: Model, model: Model, samples: Samples, progress: Progress
) -> Measurement:
    answers, by_output = score(original, model, samples, progress)
    result = replace(result, samples=len(samples), top1=answers.top1, answers=answers)
    if needs_micro(model) and not micro.is_installed():
        result = result.with_remark(f"measured on LiteRT with the lookup tables written out; {micro.HOW_TO_INSTALL}")
    if model is original:
        return result
    return replace(result, agreement=answers.agreement, sqnr_db=float(np.mean(by_output)), output_sqnr_db=by_output)


def _with_micro(
    result: Measurement, model: Model, content: bytes, inputs: list[Array], progress: Progress
) -> Measurement:
    if not micro.is_installed():
        return result.with_remark(f"for Micro's arena size and a run on its interpreter, {micro.HOW_TO_INSTALL}")
    if LACKING in result.shortfalls.values():
        return result.with_remark("not run on Micro, which lacks some of its operators")
    try:
        run = micro.run_on_micro(content, inputs, len(model.main.outputs), progress)
    except RunError as error:
        return result.with_remark(str(error))
    result = replace(result, micro_arena_bytes=run.arena_bytes)
    if result.agreement is None:
        return result
    interpreter = Interpreter(write_tflite(model.map_graphs(decoded)), "reference")
    same = [
        interpreter.run(sample)[0].argmax() == output.argmax()
        for *sample, output in zip(*inputs, run.outputs[0], strict=True)
    ]
    return replace(result, micro_agreement=float(100 * np.mean(same)))


def _with_vela(result: Measurement, model: Model, accelerator: str, progress: Progress) -> Measurement:
    if not vela.is_installed():
        return result.with_remark(f"for Vela's flash, SRAM and time, {vela.HOW_TO_INSTALL}")
    try:
        compiled = vela.compile_for(model, accelerator, progress)
    except RunError as error:
        return result.with_remark(str(error))
    on_cpu = {
        node.name: result.shortfalls.get(node.name, ON_CPU)
        for graph, node in model.nodes()
        if node.outputs and graph.tensors[node.output].file_name in compiled.cpu_results
    }
    return replace(
        result,
        vela_flash_bytes=compiled.flash_bytes,
        vela_sram_bytes=compiled.sram_bytes,
        vela_weight_bytes=compiled.encoded_weight_bytes,
        vela_ms=compiled.milliseconds,
        shortfalls=on_cpu,
    )


def overlap_remark(measuring: Samples | None, calibration: Samples | None) -> str:
    shared = measuring.shared_with(calibration) if measuring and calibration else 0
    if not measuring or not shared:
        return ""
    subject = (
        "The measuring samples" if shared == len(measuring) else f"{shared} of the {len(measuring)} measuring samples"
    )
    return f"{subject} are the calibration samples, so the accuracy shown is optimistic."
