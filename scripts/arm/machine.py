"""Building for a Cortex-M with `gcc-arm-none-eabi`, and running that under `qemu-system-arm`."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qtquant.formats.tflite import TfliteFile
from qtquant.numerics.arrays import Array
from qtquant.recipe.hardware import Core
from qtquant.recipe.runtimes import micro_operators

_HERE = Path(__file__).parent
# QEMU's board for each core, and that board's clock in MHz. The Cortex-M4 runs the M0+'s instructions too.
_BOARDS = {Core.SMALL: ("mps2-an386", 25), Core.DSP: ("mps2-an386", 25), Core.HELIUM: ("mps3-an547", 32)}
# Each instruction takes 2⁵ ns of the machine's time, which makes a tick about one instruction.
_SHIFT = 5


class Profile(NamedTuple):
    # For each operator of the main graph.
    instructions: list[int]
    arena_bytes: int
    outputs: list[Array]


@dataclass(frozen=True)
class Machine:
    core: Core
    folder: Path

    def build(self, checkouts: Mapping[str, Path], libraries: Sequence[Path] = ()) -> None:
        """`checkouts` are by CMake's variables. Each of the `libraries` is an unpacked export."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # The signal library is not built, and QEMU has no NPU.
        methods = [one.method for kind, one in micro_operators().items() if not kind.startswith(("Signal", "ethos"))]
        listing, text = self.folder / "operators.inc", "".join(f"resolver.Add{method}();\n" for method in methods)
        if not listing.exists() or listing.read_text() != text:
            listing.write_text(text)
        variables = {
            "CMAKE_TOOLCHAIN_FILE": _HERE / "toolchain.cmake",
            "CORE": self.core.value,
            "MACHINE": _BOARDS[self.core][0],
            "LIBRARIES": ";".join(str(path.absolute()) for path in libraries),
            **checkouts,
        }
        options = [f"-D{name}={value}" for name, value in variables.items()]
        for arguments in (
            ["-S", _HERE, "-B", self.folder, *options],
            ["--build", self.folder, "-j", str(os.cpu_count())],
        ):
            subprocess.run(["cmake", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    def run(self, program: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        command = ["qemu-system-arm", "-M", _BOARDS[self.core][0], "-nographic", "-monitor", "none", "-serial", "none"]
        command += ["-semihosting", "-icount", f"shift={_SHIFT}", "-kernel", str((self.folder / program).absolute())]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)

    def instructions(self, ticks: str) -> int:
        return round(int(ticks) * 1000 / _BOARDS[self.core][1] / 2**_SHIFT)

    def profile(self, file: TfliteFile, stored_inputs: Sequence[Array]) -> Profile:
        """Raises RuntimeError with what Micro said, if it does not run."""
        graph = file.model.main
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "model.tflite").write_bytes(file.content)
            (folder / "input.bin").write_bytes(b"".join(values.tobytes() for values in stored_inputs))
            done = self.run("profile", folder)
            if done.returncode:
                raise RuntimeError(
                    " ".join(line for line in (done.stderr + done.stdout).splitlines() if not line.isdigit())
                )
            with (folder / "output.bin").open("rb") as stream:
                tensors = [graph.tensors[name] for name in graph.outputs]
                outputs = [np.fromfile(stream, one.dtype.numpy, one.size).reshape(one.shape) for one in tensors]
        *ticks, arena_bytes = done.stdout.split()
        return Profile(list(map(self.instructions, ticks)), int(arena_bytes), outputs)
