"""Fitting each kernel's costs to the instructions that QEMU counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import tomli_w
from scipy.optimize import nnls

from qtquant.backends.executor import to_stored
from qtquant.backends.timing.work import work_of
from qtquant.bundled import RESOURCES
from qtquant.formats.tflite import TfliteFile
from scripts.arm.machine import Machine

# The amounts of work of one node, and its instructions.
_Count: TypeAlias = tuple[Mapping[str, float], int]
_FEWEST_COUNTS = 4
# A kind of work is only fitted for each this many counts, and only if it takes this share off the error.
_COUNTS_A_TERM, _LEAST_GAIN = 3, 0.05


def fit(machine: Machine, files: Sequence[tuple[TfliteFile, Mapping[str, np.ndarray]]]) -> None:
    counts: defaultdict[str, list[_Count]] = defaultdict(list)
    for file, batch in files:
        graph = file.model.main
        profile = machine.profile(file, [to_stored(batch[name][0], graph.tensors[name]) for name in graph.inputs])
        for node, instructions in zip(graph.nodes, profile.instructions, strict=True):
            work = work_of(graph, node)
            counts[work.kernels[0]].append((work.amounts, instructions))
            if work.kernels[-1].startswith("other"):
                counts[work.kernels[-1]].append((work.amounts, instructions))
    tables = {kernel: _costs(found) for kernel, found in sorted(counts.items()) if len(found) >= _FEWEST_COUNTS}
    heading = "# Written by `make fit-timing`: for each kernel, the instructions for each unit of work.\n"
    lines = [f'"{kernel}" = {{ {", ".join(tomli_w.dumps(costs).splitlines())} }}\n' for kernel, costs in tables.items()]
    (RESOURCES / "timing" / f"{machine.core.value}.toml").write_text(heading + "".join(lines), "utf-8")


def _costs(counts: Sequence[_Count]) -> dict[str, float]:
    """Least squares of the relative error, with no cost under zero. Terms are added while they earn their place."""

    def solved(names: Sequence[str]) -> tuple[np.ndarray, float]:
        shares = np.array([[amounts.get(name, 0) / instructions for name in names] for amounts, instructions in counts])
        costs, error = nnls(shares, np.ones(len(counts)), maxiter=1000)
        return costs, float(error)

    chosen, candidates = ["calls"], list(dict.fromkeys(name for amounts, _ in counts for name in amounts))
    while len(chosen) <= len(counts) / _COUNTS_A_TERM and (rest := [name for name in candidates if name not in chosen]):
        best = min(rest, key=lambda name: solved([*chosen, name])[1])
        if solved([*chosen, best])[1] > (1 - _LEAST_GAIN) * solved(chosen)[1]:
            break
        chosen.append(best)
    return {name: float(f"{cost:.4g}") for name, cost in zip(chosen, solved(chosen)[0], strict=True) if cost}
