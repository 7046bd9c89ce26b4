"""The metadata by which a file tells Micro where in the arena each tensor lies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtquant.graph import Model

METADATA_NAME = "OfflineMemoryAllocation"
# The offset of a constant, or of a tensor that Micro is to place itself.
UNPLANNED = -1
_VERSION, _HEADER_WORDS = 1, 3


def plan_of(model: Model) -> list[int] | None:
    """An offset for each tensor of all graphs, in the file's order. None without a plan for that many."""
    content = model.metadata.get(METADATA_NAME, b"")
    if len(content) != 4 * (_HEADER_WORDS + sum(len(graph.tensors) for graph in model.graphs)):
        return None
    offsets: list[int] = np.frombuffer(content, "<i4")[_HEADER_WORDS:].tolist()
    return offsets


def with_plan(model: Model, offsets: Sequence[int]) -> Model:
    content = np.array([_VERSION, 0, len(offsets), *offsets], "<i4").tobytes()
    return replace(model, metadata={**model.metadata, METADATA_NAME: content})


def without_plan(model: Model) -> Model:
    """For a model whose tensors or order are to change."""
    return replace(model, metadata={name: value for name, value in model.metadata.items() if name != METADATA_NAME})
