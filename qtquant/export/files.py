"""The bytes of each file that a run is exported as."""

import logging
from pathlib import Path

from qtquant.backends.choice import backend_for
from qtquant.backends.litert import LiteRTRunner
from qtquant.errors import RecipeError, RunError
from qtquant.export.c_array import c_sources
from qtquant.export.destination import Content, Destination
from qtquant.export.report import html_report, layers_csv
from qtquant.export.schema import report_json
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import with_plain_weights
from qtquant.graph import Compute, Op
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.targets import targets

_log = logging.getLogger(__name__)


def model_files(
    run: Run, destination: Destination, sample: list[Array] | None, progress: Progress
) -> dict[Path, bytes]:
    """`sample` is a batch of one, for the self-test in a C header."""
    file = run.file
    if destination.content is Content.COMPILED_MODEL:
        file = backend_for((run.recipe or Recipe()).profile).compile(file, progress)
    if not destination.is_c_source:
        return {destination.path: file.content}
    stored = None
    try:
        stored = run_for_header(run.file, sample) if sample else None
    except RunError as error:
        # Verification has already said why the model does not run here.
        _log.info("The header has no sample: %s", error)
    return c_files(file, destination, stored)


def c_files(file: TfliteFile, destination: Destination, stored: list[Array] | None) -> dict[Path, bytes]:
    """The source and its header. `stored` is what `run_for_header` gave."""
    micro = targets()["micro"]
    builtins = [node for _, node in file.model.nodes() if node.op is not Op.CUSTOM]
    lacking = [node.kind for node in builtins if not micro.has_kernel(node.kind, Compute.FLOAT)]
    source_path, header_path = destination.paths()
    source, header = c_sources(file.model, file.content, header_path.name, stored, lacking)
    return {source_path: source.encode(), header_path: header.encode()}


def run_for_header(file: TfliteFile, sample: list[Array]) -> list[Array]:
    """The stored inputs and then outputs of one run on the reference kernels, which Micro's follow."""
    return LiteRTRunner(with_plain_weights(file), kernels="reference").run_stored(sample)


def report_file(source_name: str, run: Run, destination: Destination) -> bytes:
    if destination.suffix == ".csv":
        # The mark makes a spreadsheet read it as UTF-8.
        return layers_csv(run).encode("utf-8-sig")
    if destination.suffix == ".json":
        return f"{report_json(source_name, run)}\n".encode()
    return html_report(source_name, run).encode()


def recipe_file(run: Run) -> bytes:
    if run.recipe is None:
        raise RecipeError(f"'{run.name}' was made by another tool, so it has no recipe")
    return run.recipe.to_toml().encode()
