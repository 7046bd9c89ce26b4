"""The backend for a target, and the runtime for a file."""

from collections.abc import Mapping

from qtquant.backends import micro
from qtquant.backends.base import Backend, Runner
from qtquant.backends.edgetpu import EdgeTpuBackend
from qtquant.backends.interpreter import Kernels
from qtquant.backends.litert import LiteRTRunner
from qtquant.backends.vela import VelaBackend
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import has_lookup_tables, with_plain_weights
from qtquant.graph import Model
from qtquant.graph.layers import lacks_bias
from qtquant.progress import SILENT, Progress
from qtquant.recipe.targets import BackendId, Target

_BACKENDS: Mapping[BackendId, type[Backend]] = {
    BackendId.LITERT: Backend,
    BackendId.MICRO: micro.MicroBackend,
    BackendId.VELA: VelaBackend,
    BackendId.EDGE_TPU: EdgeTpuBackend,
}


def backend_for(target: Target) -> Backend:
    return _BACKENDS[target.backend](target)


def runs_on_micro(file: TfliteFile) -> bool:
    """Whether the file needs Micro, which alone loads lookup tables, and this computer has it."""
    return has_lookup_tables(file.model) and micro.is_installed()


def runner_for(file: TfliteFile, progress: Progress = SILENT) -> Runner:
    """The stock runtime that loads the file."""
    return micro.MicroRunner(file, progress) if runs_on_micro(file) else litert_runner_for(file)


def litert_runner_for(file: TfliteFile, *, graph: int = 0) -> LiteRTRunner:
    """LiteRT does not load lookup tables, so a file that has any runs with them written out."""
    return LiteRTRunner(with_plain_weights(file), graph=graph, kernels=_safe_kernels(file.model))


def _safe_kernels(model: Model) -> Kernels:
    """The others crash on a depthwise layer without a bias, which other tools may write."""
    return "reference" if any(lacks_bias(node) for _, node in model.nodes()) else "xnnpack"
