"""How new a runtime must be to run a file, and what would let an older one."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from qtquant.findings import Remedy
from qtquant.formats.tflite.lookup import DECODE
from qtquant.graph import DType, Graph, Model, Node, Op
from qtquant.graph.layers import data_input, weights_of
from qtquant.recipe.runtimes import litert_releases, micro_operators
from qtquant.recipe.targets import Target

_ONE_SCALE = Remedy("Give dense layers one scale", {"quantize.per_channel_dense": False})
_EIGHT_BITS = Remedy("Use 8-bit weights", {"quantize.weight_bits": 8})
_NO_BLOCKS = Remedy("Do without blocks", {"quantize.block_size": 0})
_NO_TABLES = Remedy("Do without lookup tables", {"compress.lookup_tables": False})
_UNROLLED = Remedy("Unroll it", {"quantize.unroll": True})


class _Need(NamedTuple):
    # A release, as "2.17", or a month, as "2024-09".
    since: str
    # Follows "for".
    cause: str
    remedy: Remedy | None = None

    @property
    def order(self) -> list[int]:
        """Higher for a newer one."""
        return [int(part) for part in self.since.replace("-", ".").split(".")]


class Requirement(NamedTuple):
    # A release of TensorFlow Lite, or the month of Micro's source. Empty if nothing in the file tells.
    since: str
    # Such as "TensorFlow Lite 2.17 or later".
    text: str
    # What in the file needs that, and the change that does without it.
    cause: str = ""
    remedy: Remedy | None = None

    @property
    def sentence(self) -> str:
        return f"It needs {self.text}, for {self.cause}." if self.since else ""


def requirement_of(model: Model, target: Target, on_cpu: Collection[str] = ()) -> Requirement:
    """Beside an Ethos-U, only the nodes that are left to the CPU ask anything of Micro."""
    if target.accelerator:
        model = model.map_graphs(
            lambda graph: replace(graph, nodes=tuple(node for node in graph.nodes if node.name in on_cpu))
        )
    return micro_requirement(model) if target.is_micro else litert_requirement(model)


def litert_requirement(model: Model) -> Requirement:
    """Every LiteRT is at least TensorFlow Lite 2.17."""
    needs = [need for graph, node in model.nodes() for need in _of_litert(graph, node)]
    return _newest(needs, "TensorFlow Lite {} or later")


def micro_requirement(model: Model) -> Requirement:
    """Micro has no releases, and ignores operators' versions."""
    needs = [need for graph, node in model.nodes() for need in _of_micro(graph, node)]
    return _newest(needs, "TensorFlow Lite Micro from {} or later")


def is_newer_than_arduino(of_micro: Requirement) -> bool:
    """Whether that Micro is from after the last release of the usual port, Chirale_TensorFlowLite 2.0.0."""
    return of_micro.since > "2024-07"


def _newest(needs: list[_Need], phrase: str) -> Requirement:
    if not needs:
        return Requirement("", "")
    # A remedy helps only if nothing else is as new, so of several, one without any speaks for them.
    newest = max(needs, key=lambda need: (need.order, need.remedy is None))
    remedy = newest.remedy
    if remedy:
        remedies = [need.remedy for need in needs if need.order == newest.order and need.remedy]
        values = {key: value for other in remedies for key, value in other.values.items()}
        rest = max((need for need in needs if need.order != newest.order), key=lambda need: need.order, default=None)
        remedy = Remedy(f"{remedy.title}, for {rest.since}" if rest else remedy.title, values)
    return Requirement(newest.since, phrase.format(newest.since), newest.cause, remedy)


def _of_litert(graph: Graph, node: Node) -> Iterator[_Need]:
    weights = weights_of(graph, node)
    if release := litert_releases().get((node.kind, node.version)):
        if weights and weights.dtype is DType.INT4:
            yield _Need(release, "packed 4-bit weights", _EIGHT_BITS)
        elif not _is_dense_by_channel(graph, node):
            yield _Need(release, f"version {node.version} of {node.kind}")
    if weights and weights.quantization and weights.quantization.block_size:
        # They raise no version. This release is the first after LiteRT 1.3, and LiteRT 1.2 runs them to wrong results.
        yield _Need("2.20", "weights in blocks, on which LiteRT before 1.3 is wrong", _NO_BLOCKS)
    elif _is_dense_by_channel(graph, node):
        # With integer inputs they raise no version, so an older runtime does not even refuse them.
        yield _Need("2.17", "dense layers with a scale for each channel", _ONE_SCALE)


def _of_micro(graph: Graph, node: Node) -> Iterator[_Need]:
    if operator := micro_operators().get(node.kind):
        yield _Need(operator.since, node.kind, _NO_TABLES if node.kind == DECODE else None)
    if node.op is Op.UNIDIRECTIONAL_SEQUENCE_LSTM:
        # Until then it had another kernel, with other rules.
        yield _Need("2023-03", "the fused LSTM", _UNROLLED)
    if _is_dense_by_channel(graph, node):
        yield _Need("2024-10", "dense layers with a scale for each channel", _ONE_SCALE)
    if weights := weights_of(graph, node):
        if weights.dtype is DType.INT4:
            yield _Need("2022-12", "packed 4-bit weights", _EIGHT_BITS)
        if node.op is Op.CONV_2D and weights.shape[-1] != graph.tensors[data_input(node)].shape[-1]:
            yield _Need("2022-04", "grouped convolutions")


def _is_dense_by_channel(graph: Graph, node: Node) -> bool:
    if node.op is not Op.FULLY_CONNECTED:
        return False
    parameters = graph.tensors[node.inputs[1]].quantization
    return bool(parameters and parameters.per_axis)
