"""Arm's Vela: its compiler, in a child process because it crashes on what it dislikes, and its weight encoder."""

import csv
import importlib.util
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

import numpy as np

from qtquant.backends.base import DeviceFigures, Footprint, Sizing
from qtquant.backends.micro import MicroBackend
from qtquant.errors import RunError
from qtquant.findings import Code, Finding, Subject
from qtquant.formats.tflite import TfliteFile, write_tflite
from qtquant.formats.tflite.lookup import has_lookup_tables
from qtquant.formats.tflite.memory_plan import plan_of, without_plan
from qtquant.graph import DType, Graph, Model
from qtquant.graph.model import ETHOS_U
from qtquant.numerics.arrays import Array
from qtquant.process.worker import Worker
from qtquant.progress import Progress
from qtquant.recipe.support import shortfalls
from qtquant.recipe.targets import Target
from qtquant.wording import counted, listed

HOW_TO_INSTALL = "install Vela: pip install ethos-u-vela"
# Arm's reference systems: with the weights in flash, and in DRAM.
_SYSTEMS = {
    "ethos-u55": ("Ethos_U55_High_End_Embedded", ""),
    "ethos-u65": ("Ethos_U65_Embedded", "Ethos_U65_High_End"),
    "ethos-u85": ("Ethos_U85_SYS_Flash_High", "Ethos_U85_SYS_DRAM_Mid"),
}
# Of the arena, for Micro's own records.
_BESIDE_THE_NPU_BYTES = 4096


class Traversal(Enum):
    """The order in which an Ethos-U visits a layer's weights."""

    DEPTHWISE = auto()
    DEPTH_FIRST = auto()
    PART_KERNEL_FIRST = auto()


@dataclass(frozen=True)
class _Compilation:
    content: bytes
    summary: Mapping[str, str]


def is_installed() -> bool:
    return importlib.util.find_spec("ethosu") is not None


class VelaBackend(MicroBackend):
    """An Ethos-U leaves what it cannot run to Micro, so Micro's rules hold too."""

    def footprint(self, file: TfliteFile, progress: Progress) -> Footprint:
        """That of the compiled file, whose arena holds the NPU's tensors too. Without Vela, the CPU runs it all."""
        if not is_installed():
            return super().footprint(file, progress)
        return super().footprint(self.compile(file, progress), progress)

    def instructions_by_node(self, model: Model) -> None:
        """No instructions are counted beside an NPU. Vela estimates the time."""

    def size(self, file: TfliteFile, inputs: Sequence[Array], progress: Progress) -> Sizing:
        if not is_installed():
            text = f"for Vela's flash, SRAM and time, {HOW_TO_INSTALL}"
            return Sizing(findings=(Finding(Code.MISSING_RUNTIME, text),))
        compiled, figures = self._compile(file, progress)
        # The compiled file has no names for nodes, but those left to the CPU still write the same tensors.
        cpu_results = {
            graph.tensors[node.output].file_name
            for graph, node in compiled.model.nodes()
            if node.outputs and node.custom_code != ETHOS_U
        }
        on_cpu = [
            node.name
            for graph, node in file.model.nodes()
            if node.outputs and graph.tensors[node.output].file_name in cpu_results
        ]
        findings = []
        named = shortfalls(file.model, self.target)
        # The last pass has named those that no Ethos-U runs. Vela leaves others for their options or shapes.
        if others := [name for name in on_cpu if name not in named]:
            text = f"Vela leaves {counted(len(others), 'operator')} to the CPU, for their options or shapes: "
            findings.append(Finding(Code.ON_CPU, text + listed(map(repr, others)), Subject.layers(others)))
        return Sizing(figures, super().footprint(compiled, progress), tuple(on_cpu), tuple(findings))

    def check_compiles(self) -> None:
        if not is_installed():
            raise RunError(f"compiling for {self.target.title} needs Vela; {HOW_TO_INSTALL}", code=Code.MISSING_RUNTIME)

    def compile(self, file: TfliteFile, progress: Progress) -> TfliteFile:
        self.check_compiles()
        return self._compile(file, progress)[0]

    def _compile(self, file: TfliteFile, progress: Progress) -> tuple[TfliteFile, DeviceFigures]:
        model, content = file.model, file.content
        if has_lookup_tables(model) or "COMPRESSION_METADATA" in model.metadata:
            raise RunError("Vela does not know lookup-table weights, and would compile them wrongly")
        has_int4 = any(tensor.dtype is DType.INT4 for graph in model.graphs for tensor in graph.tensors.values())
        if has_int4 or (plan_of(model) and not model.is_compiled):
            # Vela would keep a plan that it finds, in place of its own.
            content = write_tflite(without_plan(model).map_graphs(_unpacked))
        with Worker() as worker:
            compilation = worker.run(_run_vela, content, _options(self.target), progress=progress)
        compiled = TfliteFile.read(compilation.content, "Vela's result")
        return compiled, _figures(compilation.summary, compiled, self.target)


def _options(target: Target) -> list[str]:
    options = ["--accelerator-config", target.accelerator]
    if target.memory_mode:
        flash_system, dram_system = _SYSTEMS[target.name]
        system = dram_system if target.memory_mode == "dedicated_sram" else flash_system
        options += ["--config", "Arm/vela.ini", "--system-config", system, "--memory-mode", target.memory_mode.title()]
    if target.arena_bytes and target.memory_mode != "dedicated_sram":
        # Vela spends any SRAM that it is given on speed.
        options += ["--arena-cache-size", str(max(target.arena_bytes - _BESIDE_THE_NPU_BYTES, 1))]
    return options


def _unpacked(graph: Graph) -> Graph:
    """INT4 kills the compiler. The same codes as int8 encode just as small."""
    tensors = {
        name: replace(tensor, dtype=DType.INT8) if tensor.dtype is DType.INT4 else tensor
        for name, tensor in graph.tensors.items()
    }
    return replace(graph, tensors=tensors)


def _run_vela(content: bytes, options: Sequence[str], *, progress: Progress) -> _Compilation:
    from ethosu.vela.vela import main

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.tflite").write_bytes(content)
        try:
            main([str(folder / "model.tflite"), *options, "--output-dir", name])
            (summary,) = folder.glob("*_summary_*.csv")
        # Vela has no error type: it exits, asserts, or fails wherever a model surprises it.
        except (Exception, SystemExit) as error:
            cause = str(error).strip().partition("\n")[0]
            raise RunError(f"Vela cannot compile the model: {cause}", repr(error)) from error
        row = next(csv.DictReader(summary.read_text().splitlines()))
        return _Compilation((folder / "model_vela.tflite").read_bytes(), row)


def _figures(summary: Mapping[str, str], compiled: TfliteFile, target: Target) -> DeviceFigures:
    def bytes_in(*areas: str) -> int:
        return round(1024 * sum(float(summary[f"{area}_memory_used"]) for area in areas))

    # Where the weights lie in DRAM or SRAM, Vela's column for that memory holds the arena too.
    constants = {tensor.data: tensor.nbytes for tensor in compiled.model.main.tensors.values() if tensor.data}
    # Vela's estimate, for the NPU alone.
    cycles = float(summary["cycles_total"])
    hertz = 1e6 * target.clock_mhz if target.clock_mhz else float(summary["core_clock"])
    return DeviceFigures(
        vela_flash_bytes=bytes_in("off_chip_flash", "on_chip_flash") or sum(constants.values()),
        vela_sram_bytes=bytes_in("sram"),
        vela_weight_bytes=round(float(summary["total_npu_encoded_weights"])),
        vela_ms=1000 * cycles / hertz,
    )


def encode_weights(
    weights: Array, accelerator: str, traversal: Traversal, block_depth: int, dilation: tuple[int, int], input_bits: int
) -> bytes:
    """`weights` are [out, h, w, in]. `accelerator` is Vela's name for one, such as "ethos-u55-128"."""
    from ethosu.vela import api

    device = next(item for item in api.NpuAccelerator if item.name.lower() == accelerator.replace("-", "_"))
    depthwise = traversal is Traversal.DEPTHWISE
    order = api.NpuBlockTraversal.DEPTH_FIRST if depthwise else api.NpuBlockTraversal[traversal.name]
    volume = np.ascontiguousarray(weights, np.int16)
    return bytes(api.npu_encode_weights(device, volume, dilation, input_bits, block_depth, depthwise, order))
