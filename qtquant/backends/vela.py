"""Arm's Vela: its compiler, in a child process because it crashes on what it dislikes, and its weight encoder."""

import csv
import importlib.util
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qtquant.errors import RunError
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.formats.tflite.lookup import DECODE
from qtquant.graph import DType, Graph, Model
from qtquant.numerics.arrays import Array
from qtquant.process.worker import Worker
from qtquant.progress import SILENT, Progress

HOW_TO_INSTALL = "install Vela: pip install ethos-u-vela"


@dataclass(frozen=True)
class Compilation:
    content: bytes
    flash_bytes: int
    sram_bytes: int
    encoded_weight_bytes: int
    # Vela's estimate for the NPU alone.
    milliseconds: float
    # The tensors that the operators left on the CPU write, by their names in the file.
    cpu_results: tuple[str, ...]


def is_installed() -> bool:
    return importlib.util.find_spec("ethosu") is not None


def compile_for(model: Model, accelerator: str, progress: Progress = SILENT) -> Compilation:
    """`accelerator` is Vela's name for one, such as "ethos-u55-128"."""
    if not is_installed():
        raise RunError(f"compiling for {accelerator} needs Vela; {HOW_TO_INSTALL}")
    if any(node.custom_code == DECODE for _, node in model.nodes()) or "COMPRESSION_METADATA" in model.metadata:
        raise RunError("Vela does not know lookup-table weights, and would compile them wrongly")
    with Worker() as worker:
        content, row = worker.run(_compile, write_tflite(model.map_graphs(_unpacked)), accelerator, progress=progress)
    compiled = read_tflite(content, "Vela's result")
    on_cpu = [
        graph.tensors[node.output].file_name
        for graph, node in compiled.nodes()
        if node.outputs and node.custom_code != "ethos-u"
    ]
    flash, sram = (
        round(1024 * sum(float(row[f"{area}_memory_used"]) for area in areas))
        for areas in (("off_chip_flash", "on_chip_flash", "dram"), ("sram",))
    )
    encoded = round(float(row["total_npu_encoded_weights"]))
    return Compilation(content, flash, sram, encoded, 1000 * float(row["inference_time"]), tuple(on_cpu))


def _unpacked(graph: Graph) -> Graph:
    """INT4 kills the compiler. The same codes as int8 encode just as small."""
    tensors = {
        name: replace(tensor, dtype=DType.INT8) if tensor.dtype is DType.INT4 else tensor
        for name, tensor in graph.tensors.items()
    }
    return replace(graph, tensors=tensors)


def _compile(content: bytes, accelerator: str, *, progress: Progress) -> tuple[bytes, dict[str, str]]:
    from ethosu.vela.vela import main

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.tflite").write_bytes(content)
        try:
            main([str(folder / "model.tflite"), "--accelerator-config", accelerator, "--output-dir", name])
            (summary,) = folder.glob("*_summary_*.csv")
        except (Exception, SystemExit) as error:
            raise RunError(
                f"Vela cannot compile the model: {str(error).strip().partition(chr(10))[0]}", repr(error)
            ) from error
        return (folder / "model_vela.tflite").read_bytes(), next(csv.DictReader(summary.read_text().splitlines()))


def encode_weights(
    weights: Array, accelerator: str, block_type: str, block_depth: int, dilation: tuple[int, int], input_bits: int
) -> bytes:
    """`weights` are [out, h, w, in]. `block_type` is "depthwise", "depth_first" or "part_kernel_first"."""
    from ethosu.vela import api

    device = next(item for item in api.NpuAccelerator if item.name.lower() == accelerator.replace("-", "_"))
    traversal = api.NpuBlockTraversal["DEPTH_FIRST" if block_type == "depthwise" else block_type.upper()]
    volume = np.ascontiguousarray(weights, np.int16)
    return bytes(
        api.npu_encode_weights(device, volume, dilation, input_bits, block_depth, block_type == "depthwise", traversal)
    )
