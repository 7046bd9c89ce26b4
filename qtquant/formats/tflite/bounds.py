"""The limits on a `.tflite`. Tables can be shared, so a small file can claim any number of them."""

import math
import zipfile

from ai_edge_litert import schema_py_generated as schema

from qtquant.formats import limits
from qtquant.wording import shape_text, size_text

_GRAPHS = 10_000


class OverLimit(Exception):
    pass


def check_counts(content: bytes) -> None:
    """Before anything is unpacked."""
    file = schema.Model.GetRootAs(content, 0)
    entries = file.SubgraphsLength(), file.SignatureDefsLength(), file.MetadataLength(), file.OperatorCodesLength()
    if max(*entries, file.BuffersLength()) * 4 > len(content):
        raise ValueError("a list is longer than the file")
    if max(entries) > _GRAPHS:
        raise OverLimit(f"has more than the limit of {_GRAPHS:,} graphs, signatures or metadata entries")
    graphs = [file.Subgraphs(index) for index in range(file.SubgraphsLength())]
    if sum(graph.OperatorsLength() for graph in graphs) > limits.NODES:
        raise OverLimit(f"has more than the limit of {limits.NODES:,} operators")
    if max(sum(graph.TensorsLength() for graph in graphs), file.BuffersLength()) > limits.TENSORS:
        raise OverLimit(f"has more than the limit of {limits.TENSORS:,} tensors")
    operators = (graph.Operators(index) for graph in graphs for index in range(graph.OperatorsLength()))
    links = sum(
        operator.InputsLength() + operator.OutputsLength() + operator.IntermediatesLength() for operator in operators
    )
    if links + sum(graph.InputsLength() + graph.OutputsLength() for graph in graphs) > 4 * limits.TENSORS:
        raise OverLimit(f"has more than the limit of {4 * limits.TENSORS:,} connections")


def check_shape(name: str, shape: tuple[int, ...], bits: int) -> None:
    if len(shape) > limits.TENSOR_RANK:
        raise OverLimit(f"the tensor '{name}' has more than the limit of {limits.TENSOR_RANK} dimensions")
    if math.prod(max(size, 1) for size in shape) * max(bits, 8) // 8 > limits.TENSOR_BYTES:
        raise OverLimit(
            f"the tensor '{name}' is {shape_text(shape)}, over the limit of {size_text(limits.TENSOR_BYTES)}"
        )


def check_attachments(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if len(members) > limits.ARCHIVE_MEMBERS or sum(member.file_size for member in members) > limits.ATTACHED_BYTES:
        raise OverLimit(f"its attached files unpack to more than the limit of {size_text(limits.ATTACHED_BYTES)}")
