"""Runs exported firmware libraries on an emulated Cortex-M, or fits the time model to one.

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
    parser.add_argument("--core", type=Core, choices=_CORES, default=Core.DSP, help="for the self-tests")
    parser.add_argument("action", choices=["self-test", "fit"])
    parser.add_argument("libraries", type=Path, nargs="*", help="each a .zip, as qtquant exports it")
    options = parser.parse_args()
    names = [name.replace("-", "_") for name in _CHECKOUTS]
    checkouts = {f"{name.upper()}_DIR": getattr(options, name).absolute() for name in names}

    if options.action == "self-test":
        if not options.libraries:
            parser.error("name the libraries to test")
        sys.exit(not self_test(Machine(options.core, options.build / options.core.value), checkouts, options.libraries))
    from scripts.arm.cases import fitting_files
    from scripts.arm.fitting import fit

    files = list(fitting_files())
    for core in _CORES:
        machine = Machine(core, options.build / core.value)
        machine.build(checkouts)
        fit(machine, files)


main()
