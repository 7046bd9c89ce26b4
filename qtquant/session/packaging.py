"""Exporting a finished `.tflite` as it is. No pass touches it, so it may hold anything."""

from dataclasses import dataclass
from pathlib import Path

from qtquant.errors import FileError, ModelError, RunError
from qtquant.export.destination import Content, Destination
from qtquant.export.files import c_files, run_for_header
from qtquant.files import FileSet
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.importers.sniff import Kind, identify
from qtquant.measure.sizes import open_inputs
from qtquant.numerics.arrays import Array
from qtquant.process.worker import Worker
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.support import Shortfall, shortfalls
from qtquant.recipe.targets import Target
from qtquant.session.exporting import check_destinations, random_inputs
from qtquant.session.session import Session
from qtquant.wording import listed


@dataclass(frozen=True)
class Package:
    # Not yet written.
    files: FileSet
    findings: tuple[Finding, ...]


def package(path: Path, output: Path, recipe: Recipe, progress: Progress = SILENT) -> Package:
    """The suffix of `output` chooses between a copy and C source. Of the recipe, only the target counts."""
    destination = Destination(output, Content.MODEL)
    if destination.suffix == ".zip":
        raise FileError(f"{output}: cannot be an archive; give a .tflite, .c or .cc")
    check_destinations([destination], recipe, [path])
    # Told before it is opened, since importing it would take seconds and might be refused for another reason.
    if path.exists() and identify(path)[0] is not Kind.TFLITE:
        raise ModelError(f"{path}: is no finished .tflite; 'qtquant convert' makes one of it")
    file = Session.open(path, recipe, progress=progress).source.file
    findings = _kernel_findings(file.model, recipe.profile)
    progress.begin(f"Export {output.name}")
    if not destination.is_c_source:
        return Package(FileSet({output: file.content}, [path]), tuple(findings))
    try:
        sample = _header_sample(file, progress)
    except RunError as error:
        sample = None
        findings.append(Finding(Code.NOT_RUN, f"The header has no test sample: {error}", severity=Severity.NOTE))
    return Package(FileSet(c_files(file, destination, sample), [path]), tuple(findings))


def _kernel_findings(model: Model, target: Target) -> list[Finding]:
    found = shortfalls(model, target)
    nodes = [node for _, node in model.nodes() if found.get(node.name) is Shortfall.LACKING]
    if not nodes:
        return []
    text = f"{target.title} has no kernel for {listed(sorted({node.kind for node in nodes}))}, as this file uses it"
    return [Finding(Code.NO_KERNEL, text, Subject.layers(node.name for node in nodes))]


def _header_sample(file: TfliteFile, progress: Progress) -> list[Array]:
    if file.model.is_compiled:
        raise RunError("only an Ethos-U runs a model that Vela has compiled")
    if open_inputs(file.model.main):
        raise RunError("an input has open sizes, so the header's shapes are only those that the file starts with")
    inputs = random_inputs(file.model)
    if inputs is None:
        raise RunError("there are no random values for its inputs")
    # LiteRT aborts on some files, and those must be exported too.
    with Worker() as worker:
        return worker.run(_run_content, file.content, inputs, progress=progress)


def _run_content(content: bytes, inputs: list[Array], *, progress: Progress) -> list[Array]:
    return run_for_header(TfliteFile.read(content), inputs)
