"""The limits on a `.tflite`. Tables can be shared, so a small file can claim any number of them."""

import math
import zipfile

from ai_edge_litert import schema_py_generated as schema

from qtquant.formats import limits
from qtquant.wording import shape_text, size_text

# Of graphs, signatures, metadata entries and operator codes, each.
_MOST_ENTRIES = 10_000
# An entry of a list of tables is an offset of this size.
_OFFSET_BYTES = 4


class OverLimit(Exception):
    """The file claims more than qtquant will unpack. The message is to follow the file's name."""


def check_counts(content: bytes) -> None:
    """Raises if the file has too many graphs, operators, tensors or connections. Unpacks nothing."""
    file = schema.Model.GetRootAs(content, 0)
    entries = max(file.SubgraphsLength(), file.SignatureDefsLength(), file.MetadataLength(), file.OperatorCodesLength())
    if max(entries, file.BuffersLength()) * _OFFSET_BYTES > len(content):
        raise ValueError("a list is longer than the file")
    if entries > _MOST_ENTRIES:
        raise OverLimit(f"has more than the limit of {_MOST_ENTRIES:,} graphs, signatures or metadata entries")
    graphs = [file.Subgraphs(index) for index in range(file.SubgraphsLength())]
    if sum(graph.OperatorsLength() for graph in graphs) > limits.NODES:
        raise OverLimit(f"has more than the limit of {limits.NODES:,} operators")
    tensors = sum(graph.TensorsLength() for graph in graphs)
    if max(tensors, file.BuffersLength()) > limits.TENSORS:
        raise OverLimit(f"has more than the limit of {limits.TENSORS:,} tensors")
    most_connections = 4 * limits.TENSORS
    if sum(_count_connections(graph) for graph in graphs) > most_connections:
        raise OverLimit(f"has more than the limit of {most_connections:,} connections")


def _count_connections(graph: schema.SubGraph) -> int:
    """How often the graph and its operators refer to a tensor."""
    count: int = graph.InputsLength() + graph.OutputsLength()
    for index in range(graph.OperatorsLength()):
        operator = graph.Operators(index)
        count += operator.InputsLength() + operator.OutputsLength() + operator.IntermediatesLength()
    return count


def check_shape(name: str, shape: tuple[int, ...], bits: int) -> None:
    if len(shape) > limits.TENSOR_RANK:
        raise OverLimit(f"the tensor '{name}' has more than the limit of {limits.TENSOR_RANK} dimensions")
    # An open or empty size must not hide the others, and values under 8 bits take a byte each once unpacked.
    elements = math.prod(max(size, 1) for size in shape)
    if elements * max(bits, 8) // 8 > limits.TENSOR_BYTES:
        raise OverLimit(
            f"the tensor '{name}' is {shape_text(shape)}, over the limit of {size_text(limits.TENSOR_BYTES)}"
        )


def check_attachments(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    unpacked_bytes = sum(member.file_size for member in members)
    if len(members) > limits.ARCHIVE_MEMBERS or unpacked_bytes > limits.ATTACHED_BYTES:
        raise OverLimit(f"its attached files unpack to more than the limit of {size_text(limits.ATTACHED_BYTES)}")
