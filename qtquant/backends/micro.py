"""TensorFlow Lite Micro's interpreter, in a child process because it crashes on what it cannot run."""

import bisect
import importlib.util
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from qtquant.backends.arena import Build, arena_of, device_arena, device_builds
from qtquant.backends.base import Backend, DeviceFigures, Footprint, Sizing
from qtquant.backends.executor import to_real, to_stored
from qtquant.backends.litert import LiteRTRunner
from qtquant.backends.timing import instructions_by_node
from qtquant.errors import RunError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import with_plain_weights
from qtquant.formats.tflite.memory_plan import without_plan
from qtquant.graph import Model
from qtquant.graph.kernel_rules import kernel_problems
from qtquant.graph.state import is_stateful
from qtquant.numerics.arrays import Array
from qtquant.process.worker import Worker
from qtquant.progress import SILENT, Progress
from qtquant.recipe.support import Shortfall, shortfalls

HOW_TO_INSTALL = "install tflite-micro (Linux x86-64 only): pip install tflite-micro"
_ARENA_BYTES = 256 << 20


@dataclass(frozen=True)
class MicroRun:
    # For each output, its real values with a leading axis that counts the samples.
    outputs: list[Array]
    # On this computer, whose pointers are wider than a microcontroller's.
    arena_bytes: int


def is_installed() -> bool:
    return importlib.util.find_spec("tflite_micro") is not None


class MicroRunner:
    """Each run starts a process, so batches should be large."""

    def __init__(self, file: TfliteFile, progress: Progress = SILENT) -> None:
        self._file, self._progress = file, progress

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return self.run_in_arena(inputs).outputs

    def run_in_arena(self, inputs: Sequence[Array]) -> MicroRun:
        graph = self._file.model.main
        stored = [to_stored(values, graph.tensors[name]) for name, values in zip(graph.inputs, inputs, strict=True)]
        with Worker() as worker:
            outputs, arena_bytes = worker.run(
                _run,
                self._file.content,
                stored,
                len(graph.outputs),
                is_stateful(self._file.model),
                progress=self._progress,
            )
        real = [to_real(values, graph.tensors[name]) for name, values in zip(graph.outputs, outputs, strict=True)]
        return MicroRun(real, arena_bytes)


class MicroBackend(Backend):
    sizes_models = True

    def refusals(self, model: Model) -> list[str]:
        return kernel_problems(model, micro=True)

    def footprint(self, file: TfliteFile, progress: Progress) -> Footprint:
        arena = device_arena(file.model, device_builds(self.target))
        return Footprint(file.size, arena.needed, arena.in_use)

    def size(self, file: TfliteFile, inputs: Sequence[Array], progress: Progress) -> Sizing:
        if Shortfall.LACKING in shortfalls(file.model, self.target).values():
            return Sizing(findings=(Finding(Code.NOT_RUN, "not run on Micro, which lacks some of its operators"),))
        footprint, figures = self.footprint(file, progress), self._time(file.model)
        if not is_installed():
            figures = replace(figures, micro_arena_bytes=arena_of(file.model, Build.HOST).used)
            text = f"Micro's arena was computed, and the file was not run on it. For that, {HOW_TO_INSTALL}"
            return Sizing(figures, footprint, findings=(Finding(Code.MISSING_RUNTIME, text, severity=Severity.NOTE),))
        try:
            run = MicroRunner(file, progress).run_in_arena(inputs)
        except RunError as error:
            return Sizing(footprint=footprint, findings=(_failure(error, file, inputs, progress),))
        on_litert = LiteRTRunner(with_plain_weights(file), kernels="reference").run(inputs)
        same = [ours.argmax() == theirs.argmax() for ours, theirs in zip(run.outputs[0], on_litert[0], strict=True)]
        agreement = float(100 * np.mean(same))
        return Sizing(replace(figures, micro_arena_bytes=run.arena_bytes, micro_agreement=agreement), footprint)

    def instructions_by_node(self, model: Model) -> Mapping[str, int] | None:
        return instructions_by_node(model, self.target.core)

    def _time(self, model: Model) -> DeviceFigures:
        counts, clock_mhz = self.instructions_by_node(model), self.target.clock_mhz
        if counts is None:
            return DeviceFigures()
        total = sum(counts.values())
        return DeviceFigures(instructions=total, device_ms=total / clock_mhz / 1000 if clock_mhz else None)


def _failure(error: RunError, file: TfliteFile, inputs: Sequence[Array], progress: Progress) -> Finding:
    """With the first node at which it fails. A kernel that aborts says nothing, so ever longer parts are run."""
    model = without_plan(file.model)
    graph = model.main

    def fails(count: int) -> bool:
        last = next((node for node in reversed(graph.nodes[:count]) if node.outputs), None)
        part = replace(graph, nodes=graph.nodes[:count], outputs=last.outputs if last else graph.inputs)
        try:
            MicroRunner(TfliteFile.write(replace(model.with_graph(0, part), signatures=())), progress).run(inputs)
        except RunError:
            return True
        return False

    count = bisect.bisect_left(range(len(graph.nodes)), True, lo=1, key=fails)
    name = graph.nodes[count - 1].name
    return Finding(Code.RUN_FAILED, f"at '{name}', {error}", Subject.layers([name]))


@contextmanager
def _captured_errors() -> Iterator[list[str]]:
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


def _run(
    content: bytes, inputs: Sequence[Array], outputs: int, carries_state: bool, *, progress: Progress
) -> tuple[list[Array], int]:
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    results = []
    try:
        with _captured_errors() as lines:
            interpreter = Interpreter.from_bytes(content, arena_size=_ARENA_BYTES)
            for sample in progress.each(range(len(inputs[0]) if inputs else 1)):
                if not carries_state:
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
    if total is None:
        raise RunError("Micro did not report its arena", "\n".join(lines))
    return [np.stack(values) for values in zip(*results, strict=True)], int(total[1])
