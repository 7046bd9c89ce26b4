"""The command line that converts as the window would."""

from pathlib import Path

from qtquant.measure.run import Run
from qtquant.recipe.assignments import as_options
from qtquant.session import Role
from qtquant.shell import command_text
from qtquant.workspace.state import DataInfo, Inputs

_DATA_OPTIONS = {Role.CALIBRATION: "--data", Role.EVALUATION: "--eval"}


def command_for(inputs: Inputs, output: Path | None = None) -> str:
    path = inputs.source.path
    assert path is not None
    preset, differences = inputs.recipe.nearest_preset()
    output = output or path.with_name(f"{path.stem}_{preset}.tflite")
    words = ["qtquant", "convert", str(path), "-o", str(output), "--preset", preset, *as_options(differences)]
    for role, samples in inputs.data.items():
        words += [_DATA_OPTIONS[role], str(samples)]
    if inputs.source.options.allow_code:
        words.append("--allow-code")
    return command_text(words)


def calibrates_otherwise(run: Run, calibration: DataInfo | None) -> bool:
    """Whether these samples are known not to be those that made the run, so that the command makes another file."""
    if calibration is None or run.recipe is None or not calibration.checksums:
        return False
    # Other preprocessing gives the same samples other checksums.
    is_read_alike = calibration.settings.model_copy(update={"holdout": run.recipe.data.holdout}) == run.recipe.data
    return is_read_alike and set(calibration.checksums) != set(run.calibration_checksums)
