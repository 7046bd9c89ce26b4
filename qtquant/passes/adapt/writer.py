"""Writing several nodes in the place of one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qtquant.graph import DType, Editor, Node, Op, Tensor
from qtquant.graph.operators import operator_of
from qtquant.recipe.support import MOST_JOINED

# The options of a convolution that does nothing but multiply.
POINTWISE: dict[str, Any] = {
    **dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1),
    "padding": "VALID",
    "fused_activation_function": "NONE",
}


class Writer:
    """Methods take and return tensor names. A new tensor has the type and grid of the one that it is made `like`."""

    def __init__(self, editor: Editor, node: Node) -> None:
        self.editor, self.node = editor, node
        self._made: list[Node] = []

    def tensor(self, name: str) -> Tensor:
        return self.editor.tensors[name]

    def shape(self, name: str) -> tuple[int, ...]:
        return self.tensor(name).shape

    def values(self, index: int) -> Any:
        """Of that input of the node, or None unless it is a constant."""
        tensor = self.editor.tensors.get(self.node.input(index))
        return tensor.array if tensor and tensor.data else None

    def constant(self, values: ArrayLike, dtype: DType = DType.INT32) -> str:
        return self.editor.add_constant(f"{self.node.name}/constant", np.asarray(values, dtype.numpy))

    def op(
        self,
        op: Op,
        *inputs: str | float,
        shape: Sequence[int] | None = None,
        like: str = "",
        dtype: DType | None = None,
        **options: Any,
    ) -> str:
        """Numbers become constants of the first input's type. Without a shape, the inputs' are broadcast."""
        first = self.tensor(next(name for name in inputs if isinstance(name, str)))
        names = tuple(name if isinstance(name, str) else self.constant(name, first.dtype) for name in inputs)
        result = self.new_tensor(
            like or first.name, shape if shape is not None else np.broadcast_shapes(*map(self.shape, names)), dtype
        )
        self.add(Node("", op, names, (result,), options, compute=self.node.compute))
        return result

    def again(self, *inputs: str, shape: Sequence[int], **options: Any) -> str:
        """The node itself, on other inputs."""
        result = self.new_tensor(self.node.output, shape)
        self.add(replace(self.node, inputs=inputs, outputs=(result,)).with_options(**options))
        return result

    def new_tensor(self, like: str, shape: Sequence[int], dtype: DType | None = None) -> str:
        tensor = self.tensor(like)
        grid = tensor.quantization if dtype is None else None
        return self.editor.add_tensor(
            Tensor(f"{self.node.output}/part", dtype or tensor.dtype, tuple(map(int, shape)), quantization=grid)
        )

    def add(self, node: Node) -> None:
        whole = self.node
        name, origins = f"{whole.name}/{node.op.label}", whole.origins or (whole.name,)
        part = replace(node, name=name, origins=origins, stands_for=whole.stands_for or whole.kind)
        self._made.append(self.editor.add_node(part))

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        """It starts from before any reshape that made the tensor, whose rank may be the very trouble."""
        while (
            (producer := self.editor.producer(name))
            and operator_of(producer).reshapes
            and producer.name != self.node.name
        ):
            if self.tensor(producer.inputs[0]).quantization != self.tensor(name).quantization:
                break
            name = producer.inputs[0]
        tensor = self.tensor(name)
        if tensor.shape == tuple(shape):
            return name
        if tensor.data:
            return self.editor.add_tensor(tensor.holding(tensor.array.reshape(shape)))
        return self.op(Op.RESHAPE, name, self.constant(shape), shape=shape)

    def cast(self, name: str, dtype: DType) -> str:
        tensor = self.tensor(name)
        if tensor.dtype is dtype:
            return name
        return self.constant(tensor.array, dtype) if tensor.data else self.op(Op.CAST, name, dtype=dtype)

    def join(self, parts: Sequence[str], axis: int) -> str:
        while len(parts) > 1:
            groups = [parts[start : start + MOST_JOINED] for start in range(0, len(parts), MOST_JOINED)]
            parts = [group[0] if len(group) == 1 else self._joined(group, axis) for group in groups]
        return parts[0]

    def _joined(self, parts: Sequence[str], axis: int) -> str:
        shape = list(self.shape(parts[0]))
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self.op(Op.CONCATENATION, *parts, shape=shape, axis=axis)

    def finish(self, *results: str) -> list[Op]:
        """They hold the node's outputs, in any shape. Returns the operators that took its place.

        The node's name goes to its own copy, or else to the last that computes anything.
        """
        editor, node = self.editor, self.node
        editor.remove_node(node)
        for result, output in zip(results, node.outputs, strict=True):
            self._write_to(result, output)
        made = [editor.nodes[one.name] for one in self._made]
        heir = max(reversed(made), key=lambda one: (one.op is node.op, not operator_of(one).reshapes))
        editor.rename_node(heir, node.name)
        return list(dict.fromkeys(one.op for one in made if one is heir or not operator_of(one).reshapes))

    def _write_to(self, result: str, output: str) -> None:
        editor, shape = self.editor, self.shape(output)
        producer = editor.producer(result)
        is_ours = producer is not None and any(one.name == producer.name for one in self._made)
        if producer and is_ours and self.shape(result) == shape and not editor.is_used(result):
            editor.update_node(
                replace(producer, outputs=tuple(output if name == result else name for name in producer.outputs))
            )
        else:
            self.add(Node("", Op.RESHAPE, (result, self.constant(shape)), (output,), compute=self.node.compute))
