"""TensorFlow Lite Micro's interpreter, in a child process because it crashes on what it cannot run."""

import importlib.util
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from qtquant.errors import RunError
from qtquant.numerics.arrays import Array
from qtquant.process.worker import Worker
from qtquant.progress import SILENT, Progress

HOW_TO_INSTALL = "install tflite-micro (Linux x86-64 only): pip install tflite-micro"
_ARENA_BYTES = 256 << 20


@dataclass(frozen=True)
class MicroRun:
    # For each output, its stored values with a leading axis that counts the samples.
    outputs: list[Array]
    # On this computer, whose pointers are wider than a microcontroller's.
    arena_bytes: int


def is_installed() -> bool:
    return importlib.util.find_spec("tflite_micro") is not None


def run_on_micro(content: bytes, inputs: Sequence[Array], outputs: int, progress: Progress = SILENT) -> MicroRun:
    """`inputs` hold stored values, with a leading axis that counts the samples."""
    with Worker() as worker:
        return worker.run(_run, content, inputs, outputs, progress=progress)


@contextmanager
def _log() -> Iterator[list[str]]:
    """Micro says everything, its errors included, on the process's standard error."""
    lines: list[str] = []
    saved = os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            lines += file.read().decode(errors="replace").splitlines()


def _run(content: bytes, inputs: Sequence[Array], outputs: int, *, progress: Progress) -> MicroRun:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    results = []
    try:
        with _log() as lines:
            interpreter = Interpreter.from_bytes(content, arena_size=_ARENA_BYTES)
            for sample in progress.each(range(len(inputs[0]) if inputs else 1)):
                interpreter.reset()
                for position, values in enumerate(inputs):
                    interpreter.set_input(values[sample, ...], position)
                interpreter.invoke()
                results.append([np.array(interpreter.get_output(position)) for position in range(outputs)])
            interpreter.print_allocations()
    except (RuntimeError, ValueError) as error:
        reason = next((line.strip() for line in lines if line.strip()), str(error))
        raise RunError(f"Micro cannot run the model: {reason}", "\n".join(lines)) from error
    total = re.search(r"Arena allocation total (\d+)", "\n".join(lines))
    return MicroRun([np.stack(values) for values in zip(*results, strict=True)], int(total[1]) if total else 0)
