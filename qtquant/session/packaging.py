"""Exporting a finished `.tflite` as it is. No pass touches it, so it may hold anything."""

from pathlib import Path

from qtquant.errors import ModelError, RunError
from qtquant.export.destination import Content, Destination
from qtquant.export.files import micro_files, run_for_header
from qtquant.files import FileSet
from qtquant.findings import Code, Finding
from qtquant.formats.tflite import TfliteFile, metadata
from qtquant.importers.sniff import Kind, identify
from qtquant.measure.sizes import open_inputs
from qtquant.numerics.arrays import Array
from qtquant.process.worker import Worker
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.targets import targets
from qtquant.session.exporting import (
    Export,
    arduino_findings,
    check_destinations,
    kernel_findings,
    no_sample,
    random_inputs,
    snippet_file,
)
from qtquant.session.session import Session
from qtquant.tasks.usage import Usage, read_classes, task_by_form


def package(
    path: Path, output: Path, recipe: Recipe, progress: Progress = SILENT, *, snippet_path: Path | None = None
) -> Export:
    """The suffix of `output` chooses among a copy, C source and a firmware library.

    Of the recipe, the target counts, and what a caller must know: the preprocessing and the classes.
    """
    destination = Destination(output, Content.MODEL)
    snippets = [Destination(snippet_path, Content.SNIPPET)] if snippet_path else []
    check_destinations([destination, *snippets], recipe, [path])
    # Told before it is opened, since importing it would take seconds and might be refused for another reason.
    if path.exists() and identify(path)[0] is not Kind.TFLITE:
        raise ModelError(f"{path}: is no finished .tflite; 'qtquant convert' makes one of it")
    file, target = Session.open(path, recipe, progress=progress).source.file, recipe.profile
    findings = kernel_findings(
        file.model, targets()["micro"] if destination.is_for_micro and not target.is_micro else target
    )
    progress.begin(f"Export {output.name}")
    names = read_classes(recipe.task.classes, model=path)
    usage = Usage.of(file.model, recipe.data, task=task_by_form(file.model, recipe.task, names), class_names=names)
    if metadata.normalizes_itself(file.model):
        usage = usage.of_pixels()
    files: dict[Path, bytes] = {}
    for snippet in snippets:
        made = snippet_file(file, target, usage, snippet, beside=[destination])
        files |= made.contents
        findings += made.findings
    if not destination.is_for_micro:
        return Export(FileSet({output: file.content} | files, [path]), tuple(findings))
    if target.accelerator and not file.model.is_compiled:
        text = f"Vela has not compiled {path.name}, so the NPU will not run it; 'qtquant convert' does that"
        findings.append(Finding(Code.ON_CPU, text))
    findings += arduino_findings(file.model, recipe)
    try:
        sample = _header_sample(file, progress)
    except RunError as error:
        sample = None
        findings.append(no_sample(error))
    # The recipe cannot tell which NPU a finished file was compiled for.
    cpu = target.model_copy(update={"accelerator": "", "memory_mode": None})
    return Export(FileSet(micro_files(file, cpu, destination, usage, sample) | files, [path]), tuple(findings))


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
