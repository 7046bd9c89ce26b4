"""The command line that converts as the window would."""

from pathlib import Path

from qtquant.recipe.assignments import as_options
from qtquant.session import Role
from qtquant.shell import command_text
from qtquant.workspace.state import Inputs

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
