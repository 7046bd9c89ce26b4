"""The model in memory: immutable graphs, an editor that makes new ones, and what is known of operators."""

from qtquant.graph.constant import Constant
from qtquant.graph.dtypes import DType
from qtquant.graph.editor import Editor
from qtquant.graph.graph import Graph, GraphView
from qtquant.graph.model import Model, Port, Signature
from qtquant.graph.node import BATCH_NORM, FAKE_QUANTIZE, Compute, Node
from qtquant.graph.tensor import Tensor

__all__ = [
    "BATCH_NORM",
    "FAKE_QUANTIZE",
    "Compute",
    "Constant",
    "DType",
    "Editor",
    "Graph",
    "GraphView",
    "Model",
    "Node",
    "Port",
    "Signature",
    "Tensor",
]
