"""Checking where files are to go, and making them."""

from collections.abc import Sequence
from pathlib import Path

from qtquant.backends.choice import backend_for
from qtquant.data import random_samples
from qtquant.errors import DataError, FileError, RecipeError
from qtquant.export.destination import Content, Destination
from qtquant.export.files import model_files, recipe_file, report_file
from qtquant.files import FileSet, check_destination
from qtquant.graph import Model
from qtquant.measure.outputs import inputs_for_model
from qtquant.measure.run import Run
from qtquant.numerics.arrays import Array
from qtquant.recipe import Recipe
from qtquant.session.samples import path_of
from qtquant.session.session import Session


def check_destinations(destinations: Sequence[Destination], recipe: Recipe, inputs: Sequence[Path]) -> None:
    """Before the work, so that none is wasted. `inputs` must not be overwritten."""
    paths = [path for destination in destinations for path in destination.paths()]
    if len({path.resolve() for path in paths}) < len(paths):
        raise FileError(f"{paths[-1]}: two outputs would be written to one file")
    for path in paths:
        check_destination(path, inputs)
    if any(destination.content is Content.COMPILED_MODEL for destination in destinations):
        backend_for(recipe.profile).check_compiles()


def export(session: Session, run: Run, destinations: Sequence[Destination]) -> FileSet:
    """The files, not yet written."""
    inputs = [path for path in (*session.source.files, *map(path_of, session.data.values())) if path]
    check_destinations(destinations, run.recipe or Recipe(), inputs)
    files: dict[Path, bytes] = {}
    for destination in destinations:
        session.progress.begin(f"Export {destination.path.name}")
        match destination.content:
            case Content.REPORT:
                files[destination.path] = report_file(session.source.name, run, destination)
            case Content.RECIPE:
                files[destination.path] = recipe_file(run)
            case Content.MODEL | Content.COMPILED_MODEL:
                sample = _header_sample(session, run) if destination.is_c_source else None
                files |= model_files(run, destination, sample, session.progress)
    return FileSet(files, inputs)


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
