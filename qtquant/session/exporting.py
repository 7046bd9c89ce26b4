"""Checking where files are to go, and making them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from qtquant.backends import vela
from qtquant.backends.choice import backend_for
from qtquant.backends.requirements import is_newer_than_arduino, micro_requirement
from qtquant.data import random_samples
from qtquant.errors import DataError, FileError, RecipeError, RunError
from qtquant.export.destination import Content, Destination
from qtquant.export.files import micro_files, recipe_file, report_file, run_for_header
from qtquant.export.snippets import Language, snippet
from qtquant.files import FileSet, check_destination
from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.measure.outputs import inputs_for_model
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.recipe import Recipe
from qtquant.recipe.support import Shortfall, shortfalls
from qtquant.recipe.targets import Target, targets
from qtquant.session.samples import path_of
from qtquant.session.session import Session
from qtquant.tasks.usage import Usage
from qtquant.wording import listed


def check_destinations(destinations: Sequence[Destination], recipe: Recipe, inputs: Sequence[Path]) -> None:
    """Before the work, so that none is wasted. `inputs` must not be overwritten."""
    paths = [path for destination in destinations for path in destination.paths()]
    if len({path.resolve() for path in paths}) < len(paths):
        raise FileError(f"{paths[-1]}: two outputs would be written to one file")
    for path in paths:
        check_destination(path, filter(None, [*inputs, recipe.data.tokenizer_file]))
    if any(destination.content is Content.COMPILED_MODEL for destination in destinations):
        backend_for(recipe.profile).check_compiles()


@dataclass(frozen=True)
class Export:
    # Not yet written.
    files: FileSet
    findings: tuple[Finding, ...]


class Made(NamedTuple):
    """For one destination, which may take several files."""

    contents: dict[Path, bytes]
    findings: Sequence[Finding] = ()


def export(session: Session, run: Run, destinations: Sequence[Destination]) -> Export:
    inputs = [path for path in (*session.source.files, *map(path_of, session.data.values())) if path]
    check_destinations(destinations, run.recipe or Recipe(), inputs)
    files: dict[Path, bytes] = {}
    findings: list[Finding] = []
    for destination in destinations:
        session.progress.begin(f"Export {destination.path.name}")
        match destination.content:
            case Content.REPORT:
                made = Made({destination.path: report_file(session.source.name, run, destination)})
            case Content.RECIPE:
                made = Made({destination.path: recipe_file(run)})
            case Content.SNIPPET:
                target = (run.recipe or session.recipe).profile
                made = snippet_file(run.file, target, session.usage(run), destination, beside=destinations)
            case Content.MODEL | Content.COMPILED_MODEL:
                made = _model_files(session, run, destination)
        files |= made.contents
        findings += made.findings
    return Export(FileSet(files, inputs), tuple(findings))


def snippet_file(
    file: TfliteFile, target: Target, usage: Usage, destination: Destination, *, beside: Sequence[Destination]
) -> Made:
    """C++ calls a C array or a firmware library, and the other languages a `.tflite` that is not compiled."""
    language = Language.of(destination.suffix)
    if language is Language.CPP:
        called, needed = [one.path for one in beside if one.is_for_micro], Path("model.cc")
    else:
        called = [one.path for one in beside if one.content is Content.MODEL and not one.is_for_micro]
        needed = Path("model.tflite")
    contents = {destination.path: snippet(file, target, usage, language, called[0] if called else needed).encode()}
    if called:
        return Made(contents)
    text = f"{destination.path.name} calls {needed}, which is not among these files; export the plain model as that"
    return Made(contents, [Finding(Code.FILE_MISSING, text)])


def _model_files(session: Session, run: Run, destination: Destination) -> Made:
    findings: list[Finding] = []
    recipe = run.recipe or session.recipe
    file, target = run.file, recipe.profile
    wants_compiled = destination.is_for_micro and target.accelerator and not file.model.is_compiled
    if destination.content is Content.COMPILED_MODEL or (wants_compiled and vela.is_installed()):
        file = backend_for(target).compile(file, session.progress)
    elif wants_compiled:
        text = f"{destination.path.name} holds the plain model, which the NPU does not run; {vela.HOW_TO_INSTALL}"
        findings.append(Finding(Code.MISSING_RUNTIME, text))
    if not destination.is_for_micro:
        return Made({destination.path: file.content}, findings)
    if not target.is_micro:
        findings += kernel_findings(file.model, targets()["micro"])
    if destination.is_firmware and not target.is_micro:
        text = f"{destination.path.name} is for Micro, and the model was converted for {target.title}"
        remedy = Remedy("Convert it for Micro", {"target": "micro"})
        findings.append(Finding(Code.OTHER_TARGET, text, Subject.setting("target"), (remedy,)))
    findings += arduino_findings(file.model, recipe)
    stored = None
    try:
        sample = _header_sample(session, run)
        stored = run_for_header(run.file, sample) if sample else None
    except RunError as error:
        findings.append(no_sample(error))
    return Made(micro_files(file, target, destination, session.usage(run), stored), findings)


def arduino_findings(model: Model, recipe: Recipe) -> list[Finding]:
    board, needs = recipe.device.found_board(), micro_requirement(model)
    if not (board and board.arduino and is_newer_than_arduino(needs)):
        return []
    port = "Arduino's port of Micro, Chirale_TensorFlowLite 2.0.0"
    text = f"{port}, is too old for {needs.cause}, and may give wrong answers without an error"
    return [Finding(Code.OLD_RUNTIME, text, remedies=(needs.remedy,) if needs.remedy else ())]


def no_sample(error: RunError) -> Finding:
    return Finding(Code.NOT_RUN, f"The header has no test sample: {error}", severity=Severity.NOTE)


def kernel_findings(model: Model, target: Target) -> list[Finding]:
    found = shortfalls(model, target)
    nodes = [node for _, node in model.nodes() if found.get(node.name) is Shortfall.LACKING]
    if not nodes:
        return []
    text = f"{target.title} has no kernel for {listed(sorted({node.kind for node in nodes}))}, as this file uses it"
    return [Finding(Code.NO_KERNEL, text, Subject.layers(node.name for node in nodes))]


def _header_sample(session: Session, run: Run) -> list[Array] | None:
    """The first of the user's samples, or else a random one, as the run's file takes it."""
    model = run.file.model
    if samples := session.at_shapes_of(run).samples(session.steering_role):
        return inputs_for_model(model, session.laid_out.model, samples.read(samples.positions[:1]))
    return random_inputs(model)


def random_inputs(model: Model) -> list[Array] | None:
    """A batch of one."""
    try:
        samples = random_samples(model, Recipe().data, 1)
    except (DataError, RecipeError):
        # Its sizes are open, or its inputs are not numbers.
        return None
    batch = samples.read(samples.positions)
    return [batch[name] for name in model.main.inputs]
