"""Setting what qtquant computes and writes beside what an emulated core does with it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtquant.backends.executor import to_real, to_stored
from qtquant.backends.litert import LiteRTRunner
from qtquant.backends.timing import instructions_by_node
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Compute
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe.targets import targets
from qtquant.session.exporting import random_inputs
from scripts.arm.machine import Machine, Profile
from tests.adapt_cases import CASES, case_named
from tests.nets import convert
from tests.operator_cases import BUILDERS, case_for

# Kernels round differently.
_LEAST_DB = 25


def count(machine: Machine, paths: Sequence[Path]) -> None:
    print("| File | Instructions | The estimate's error | Arena used |\n|---|---|---|---|")
    for path in paths:
        file = TfliteFile.read(path.read_bytes())
        profile = _profile(machine, file, random_inputs(file.model) or [])
        counted = sum(profile.instructions)
        estimates = instructions_by_node(file.model, machine.core)
        error = f"{sum(estimates.values()) / counted - 1:+.1%}" if estimates else "no estimate"
        print(f"| {path.name} | {counted:,} | {error} | {profile.arena_bytes:,} |")


def kernels_agree(machine: Machine) -> bool:
    """Each integer kernel of the profile and each rewrite, with CMSIS-NN, against LiteRT."""
    operators = sorted(targets()["micro"].kernels[Compute.INT8] & BUILDERS.keys())
    cases = {name: case_named(name) for name in CASES} | {op: case_for(op, 8) for op in operators}
    faults = []
    for name, (model, batch) in cases.items():
        for preset in ("int8-fast", "int16x8", "int4"):
            file = convert(model, preset, batch, target="micro", quantize__mend=False).file
            if fault := _fault(machine, file, [values[:1] for values in batch.values()]):
                faults.append(f"{name}, {preset}: {fault}")
    print(*faults, f"{3 * len(cases)} files, {len(faults)} at fault", sep="\n")
    return not faults


def _fault(machine: Machine, file: TfliteFile, inputs: Sequence[np.ndarray]) -> str:
    graph = file.model.main
    try:
        outputs = _profile(machine, file, inputs).outputs
    except RuntimeError as error:
        return str(error)
    actual = [to_real(values[None], graph.tensors[name]) for values, name in zip(outputs, graph.outputs, strict=True)]
    pairs = zip(LiteRTRunner(file, kernels="builtin").run(inputs), actual, strict=True)
    least = min(sqnr_between(wanted.astype(float), values.astype(float)) for wanted, values in pairs)
    return "" if least >= _LEAST_DB else f"{least:.1f} dB"


def _profile(machine: Machine, file: TfliteFile, inputs: Sequence[np.ndarray]) -> Profile:
    graph = file.model.main
    return machine.profile(
        file, [to_stored(values[0], graph.tensors[name]) for values, name in zip(inputs, graph.inputs, strict=True)]
    )
