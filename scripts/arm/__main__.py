"""Runs libraries' self-tests, Micro's kernels or any .tflite on an emulated Cortex-M, or fits the time model to one.

It needs `cmake`, `gcc-arm-none-eabi` with newlib's C++ library, and `qemu-system-arm`.
"""

import argparse
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from qtquant.recipe.hardware import Core
from scripts.arm.cases import fitting_files
from scripts.arm.checks import count, kernels_agree
from scripts.arm.fitting import fit
from scripts.arm.machine import Machine

_CHECKOUTS = ("tflm", "cmsis-nn", "flatbuffers", "gemmlowp", "ruy")
_CORES = [core for core in Core if core is not Core.OTHER]


def self_test(machine: Machine, checkouts: Mapping[str, Path], archives: Sequence[Path]) -> bool:
    """Whether all pass. Flash is the whole program's: the model, its sample, Micro and the C library."""
    unpacked = machine.folder / "exports"
    shutil.rmtree(unpacked, ignore_errors=True)
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(unpacked)
    libraries = sorted(unpacked.iterdir())
    machine.build(checkouts, libraries)
    print("| Library | Self-test | Instructions | Flash | Arena used |\n|---|---|---|---|---|")
    statuses = []
    for library in libraries:
        program = f"{library.name}_counted"
        done = machine.run(program)
        statuses.append(done.returncode)
        if done.returncode:
            print(f"| {library.name} | FAILED: {' '.join((done.stderr + done.stdout).split())} | | | |")
            continue
        arena, ticks = done.stdout.split()
        sizes = subprocess.run(["arm-none-eabi-size", machine.folder / program], capture_output=True, check=True)
        flash = sum(map(int, sizes.stdout.splitlines()[1].split()[:2]))
        print(f"| {library.name} | passed | {machine.instructions(ticks):,} | {flash:,} | {int(arena):,} |")
    return not any(statuses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in _CHECKOUTS:
        parser.add_argument(f"--{name}", type=Path, required=True, help="a checkout")
    parser.add_argument("--build", type=Path, default=Path("build/arm"))
    parser.add_argument(
        "--core", choices=[core.value for core in _CORES], default=Core.DSP.value, help="for all but fit"
    )
    parser.add_argument("action", choices=["self-test", "kernels", "count", "fit"])
    parser.add_argument("files", type=Path, nargs="*", help="each a .zip for self-test, or a .tflite for count")
    options = parser.parse_args()
    names = [name.replace("-", "_") for name in _CHECKOUTS]
    checkouts = {f"{name.upper()}_DIR": getattr(options, name).absolute() for name in names}
    if bool(options.files) != (options.action in ("self-test", "count")):
        parser.error("self-test and count take files, and the others none")

    cores = _CORES if options.action == "fit" else [Core(options.core)]
    machines = [Machine(core, options.build / core.value) for core in cores]
    if options.action == "self-test":
        sys.exit(not self_test(machines[0], checkouts, options.files))
    files = list(fitting_files()) if options.action == "fit" else []
    for machine in machines:
        machine.build(checkouts)
        match options.action:
            case "fit":
                fit(machine, files)
            case "count":
                count(machine, options.files)
            case "kernels":
                sys.exit(not kernels_agree(machine))


main()
