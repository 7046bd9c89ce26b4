"""A run as the files that the user takes away."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from qtquant.backends import vela
from qtquant.backends.executor import to_stored
from qtquant.backends.interpreter import Interpreter
from qtquant.data import Samples, random_samples
from qtquant.errors import DataError, FileError, RecipeError, RunError
from qtquant.export.c_array import c_sources
from qtquant.export.report import html_report, json_report, layers_csv
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.targets import targets

_C_SUFFIXES = (".c", ".cc", ".cpp")


def model_paths(path: Path) -> list[Path]:
    """The files that exporting to a path writes: C source comes with its header."""
    if path.suffix.lower() not in (*_C_SUFFIXES, ".h"):
        return [path]
    if any(character in path.name for character in '"\\\n'):
        raise FileError(f"{path}: C cannot include a file of that name")
    return [path.with_suffix(".c") if path.suffix.lower() == ".h" else path, path.with_suffix(".h")]


def check_compilable(recipe: Recipe | None) -> str:
    """The accelerator to compile for."""
    if recipe is None or not recipe.profile.accelerator:
        raise RecipeError("target: compiling with Vela needs ethos-u55, ethos-u65 or ethos-u85")
    if not vela.is_installed():
        raise RunError(f"compiling for {recipe.profile.title} needs Vela; {vela.HOW_TO_INSTALL}")
    return recipe.profile.accelerator


def model_files(
    run: Run, path: Path, compiled: bool, samples: Samples | None, progress: Progress = SILENT
) -> Mapping[Path, bytes]:
    """The suffix chooses between a `.tflite` and C source. With `compiled`, either holds Vela's result."""
    content, model, paths = run.content, run.model, model_paths(path)
    if compiled:
        content = vela.compile_for(run.model, check_compilable(run.recipe), progress).content
        model = read_tflite(content)
    if len(paths) == 1:
        return {path: content}
    micro = targets()["micro"]
    lacking = [node.kind for _, node in model.nodes() if node.op != "CUSTOM" and not micro.has_kernel(node.op, "float")]
    sources = c_sources(model, content, paths[1].name, _one_run(run.model, samples), lacking)
    return {path: text.encode() for path, text in zip(paths, sources, strict=True)}


def _one_run(model: Model, samples: Samples | None) -> Sequence[Array] | None:
    graph = model.main
    try:
        samples = samples if samples and samples.feeds(graph) else random_samples(model, Recipe().data, 1)
        batch = samples.read(samples.positions[:1])
        inputs = [to_stored(batch[name][0], graph.tensors[name]) for name in graph.inputs]
        return [*inputs, *Interpreter(write_tflite(model.map_graphs(decoded)), "reference").run(inputs)]
    except (RunError, DataError, RecipeError):
        # Verification has already said why the model does not run here.
        return None


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ".json", ".csv"):
        raise FileError(f"{path}: a report's name must end in .html, .json or .csv")


def report_file(source_name: str, original: Measurement, run: Run, path: Path) -> bytes:
    check_report_path(path)
    if path.suffix.lower() == ".csv":
        return layers_csv(run).encode("utf-8-sig")
    return (json_report if path.suffix.lower() == ".json" else html_report)(source_name, original, run).encode()
