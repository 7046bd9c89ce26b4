"""One graph of a `.tflite`, loaded on LiteRT."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import numpy as np
from ai_edge_litert import interpreter as litert

from qtquant.errors import RunError
from qtquant.numerics.arrays import Array

Kernels: TypeAlias = Literal["xnnpack", "builtin", "reference"]

KERNEL_SETS: dict[Kernels, Any] = {
    "xnnpack": litert.OpResolverType.AUTO,
    "builtin": litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "reference": litert.OpResolverType.BUILTIN_REF,
}


@contextmanager
def _reporting(action: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].replace("Node number", "; node")
        raise RunError(f"LiteRT cannot {action} the model: {reason}", str(error)) from error


def _has_placeholder_size(details: Mapping[str, Any]) -> bool:
    return bool(np.any((details["shape_signature"][1:] < 0) & (details["shape"][1:] == 1)))


class SignatureCall:
    """Runs a named entry point, on the stored values of its inputs."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self.inputs: dict[str, dict[str, Any]] = runner.get_input_details()
        self.outputs: dict[str, dict[str, Any]] = runner.get_output_details()

    def run(self, values: Mapping[str, Array]) -> dict[str, Array]:
        with _reporting("run"):
            return dict(self._runner(**values))


class Interpreter:
    """Runs the first graph of a file, one sample at a time, on the stored values of its inputs."""

    def __init__(self, content: bytes, kernels: Kernels = "xnnpack") -> None:
        with _reporting("load"):
            self._interpreter = litert.Interpreter(
                model_content=content, num_threads=1, experimental_op_resolver_type=KERNEL_SETS[kernels]
            )
            self.inputs: list[dict[str, Any]] = self._interpreter.get_input_details()
            self._shapes: list[tuple[int, ...]] | None = None
            # A file gives 1 for an open height or width, which few models run at; `feed` brings the real ones.
            if not any(map(_has_placeholder_size, self.inputs)):
                self._interpreter.allocate_tensors()
                self._shapes = [tuple(details["shape"]) for details in self.inputs]
        self.outputs: list[dict[str, Any]] = self._interpreter.get_output_details()

    def signature(self, key: str) -> SignatureCall:
        with _reporting("load"):
            return SignatureCall(self._interpreter.get_signature_runner(key))

    def feed(self, values: Sequence[Array], *, keep_state: bool = False) -> None:
        """Sets the inputs, resizing the graph to them if need be."""
        with _reporting("run"):
            if (shapes := [value.shape for value in values]) != self._shapes:
                for details, shape in zip(self.inputs, shapes, strict=True):
                    self._interpreter.resize_tensor_input(details["index"], np.array(shape, np.int32))
                self._interpreter.allocate_tensors()
                self._shapes = shapes
            if not keep_state:
                self._interpreter.reset_all_variables()
            for details, value in zip(self.inputs, values, strict=True):
                self._interpreter.set_tensor(details["index"], value)

    def invoke(self) -> None:
        with _reporting("run"):
            self._interpreter.invoke()

    def peek(self, position: int) -> Array:
        """An output without a copy. It must be let go of before the next `feed`."""
        index = self.outputs[position]["index"]
        try:
            return np.asarray(self._interpreter.tensor(index)())
        except ValueError:
            # An empty tensor has no memory to view.
            details = self._interpreter.get_output_details()[position]
            return np.zeros(details["shape"], details["dtype"])

    def run(self, values: Sequence[Array]) -> list[Array]:
        self.feed(values)
        self.invoke()
        return [self.peek(position).copy() for position in range(len(self.outputs))]
