"""The bytes of each file that a run is exported as."""

from contextlib import suppress
from pathlib import Path

from qtquant.backends import micro
from qtquant.backends.executor import to_stored
from qtquant.backends.litert import LiteRTRunner
from qtquant.errors import RecipeError, RunError
from qtquant.export.c_array import c_sources, lacking_operators
from qtquant.export.destination import Destination
from qtquant.export.firmware import firmware_zip
from qtquant.export.report import html_report, layers_csv
from qtquant.export.schema import report_json
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import with_plain_weights
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.recipe.targets import Target
from qtquant.tasks.usage import Usage


def micro_files(
    file: TfliteFile, target: Target, destination: Destination, usage: Usage, stored: list[Array] | None
) -> dict[Path, bytes]:
    """A firmware library, or C source and its header. `stored` is what `run_for_header` gave."""
    if destination.is_firmware:
        return {destination.path: firmware_zip(file, target, destination.path.stem, usage, stored)}
    source_path, header_path = destination.paths()
    source, header = c_sources(file, target, header_path.name, stored)
    return {source_path: source.encode(), header_path: header.encode()}


def run_for_header(file: TfliteFile, sample: list[Array]) -> list[Array]:
    """The stored inputs and then outputs of one run: on Micro, or else on the reference kernels, which it follows."""
    stored = LiteRTRunner(with_plain_weights(file), kernels="reference").run_stored(sample)
    if not micro.is_installed() or lacking_operators(file.model):
        return stored
    with suppress(RunError):
        graph, outputs = file.model.main, micro.MicroRunner(file).run(sample)
        tensors = [graph.tensors[name] for name in graph.outputs]
        return [*stored[: len(graph.inputs)], *map(to_stored, (values[0] for values in outputs), tensors)]
    return stored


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
