"""Rewriting what a target lacks into what it has: operators before quantization, and kernels' limits after it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from qtquant.data import Samples
from qtquant.findings import Code, Subject, SubjectKind
from qtquant.graph import Activation, Compute, DType, Editor, Graph, Model, Node, Op, Tensor
from qtquant.graph.identifiers import ACTIVATION_RANGES
from qtquant.graph.operators import operator_of
from qtquant.passes.adapt import cmsis, integers, ranks
from qtquant.passes.adapt.substitutes import SUBSTITUTES
from qtquant.passes.adapt.writer import Writer
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.recipe import Recipe
from qtquant.recipe.support import MOST_JOINED
from qtquant.recipe.targets import Target
from qtquant.wording import listed

_Rewrite: TypeAlias = Callable[[Writer], str | Sequence[str] | None]
# A rewrite's own nodes may need another, such as a join of ids on five axes.
_MOST_ROUNDS = 4


@dataclass(frozen=True)
class AdaptSettings:
    target: Target
    # How the recipe computes, where it computes in integers.
    compute: Compute

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        quantize = recipe.quantize
        return cls(
            recipe.profile,
            Compute.integer(quantize.activation_bits) if quantize.computes_in_integers else Compute.FLOAT,
        )


def _rewritten(
    graph: Graph, rewrites_for: Callable[[Writer], Iterator[tuple[str, _Rewrite]]], context: Context[AdaptSettings]
) -> Graph:
    """`rewrites_for` yields (obstacle, rewrite) pairs for a node. The first rewrite that applies is made."""
    for _ in range(_MOST_ROUNDS):
        editor, has_changed = Editor(graph), False
        for node in graph.nodes:
            if not _has_fixed_shapes(graph, node):
                continue
            writer = Writer(editor, editor.nodes[node.name])
            for obstacle, rewrite in rewrites_for(writer):
                if results := rewrite(writer):
                    ops = writer.finish(*([results] if isinstance(results, str) else results))
                    context.changed(f"Write it as {listed(map(str, ops))}: {obstacle}", node)
                    has_changed = True
                    break
        if not has_changed:
            break
        graph = editor.finish()
    return graph


def _has_fixed_shapes(graph: Graph, node: Node) -> bool:
    tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name]
    return bool(node.inputs and node.outputs) and all(
        tensor.size and -1 not in (tensor.open_shape or ()) for tensor in tensors
    )


def _rank(writer: Writer) -> int:
    node = writer.node
    return max(len(writer.shape(name)) for name in (*node.inputs, *node.outputs) if name)


def _substitute(model: Model, context: Context[AdaptSettings]) -> Model:
    target, compute = context.settings.target, context.settings.compute

    def rewrites_for(writer: Writer) -> Iterator[tuple[str, _Rewrite]]:
        node = writer.node
        is_on_npu = target.accelerates(node.kind, compute) and _rank(writer) <= ranks.MOST_AXES
        # Beside an Edge TPU, LiteRT has every kernel, but an operator on the CPU takes all after it along.
        is_lacking = node.kind not in target.kernels.get(Compute.FLOAT, ())
        if node.op in SUBSTITUTES and is_lacking and not (is_on_npu and writer.tensor(node.output).is_float):
            yield f"{target.title} has no {node.kind}", SUBSTITUTES[node.op]

    if target.is_micro:
        wide, model = model.main, integers.narrowed(model)
        _report_narrowing(wide, model.main, context)
    return model.map_graphs(lambda graph: _rewritten(graph, rewrites_for, context))


def _report_narrowing(wide: Graph, narrow: Graph, context: Context[AdaptSettings]) -> None:
    names = (*wide.inputs, *wide.outputs)
    if ends := [name for name in names if wide.tensors[name].dtype is not narrow.tensors[name].dtype]:
        text = f"{listed(map(repr, ends))} will be int32, and not int64, for which Micro has few kernels"
        context.warn(Code.INTEGER_WIDTH, text, subject=Subject(SubjectKind.TENSORS, tuple(ends)))


def _within_limits(model: Model, context: Context[AdaptSettings]) -> Model:
    target = context.settings.target

    def rewrites_for(writer: Writer) -> Iterator[tuple[str, _Rewrite]]:
        yield from _rewrites_for_shapes(writer)
        if target.is_micro:
            yield from _rewrites_for_types(writer, has_npu=bool(target.accelerator))

    return model.map_graphs(lambda graph: _rewritten(graph, rewrites_for, context))


def _rewrites_for_shapes(writer: Writer) -> Iterator[tuple[str, _Rewrite]]:
    node, options = writer.node, writer.node.options
    if _rank(writer) > ranks.MOST_AXES and not (operator_of(node).reshapes or operator_of(node).converts):
        yield f"kernels take at most {ranks.MOST_AXES} axes", ranks.on_fewer_axes
    if node.op is Op.CONCATENATION and len(node.inputs) > MOST_JOINED:
        yield f"Micro joins at most {MOST_JOINED} tensors", lambda one: one.join(node.inputs, options.get("axis", 0))
    if node.op is Op.STRIDED_SLICE and (options.get("ellipsis_mask") or options.get("new_axis_mask")):
        yield "Micro knows no ellipsis or new axis", ranks.slice_by_axes


def _rewrites_for_types(writer: Writer, *, has_npu: bool) -> Iterator[tuple[str, _Rewrite]]:
    """An NPU runs the layers that CMSIS-NN would refuse."""
    node = writer.node
    source, second = writer.tensor(node.inputs[0]), writer.editor.tensors.get(node.input(1))
    if node.op in (Op.FLOOR_DIV, Op.FLOOR_MOD) and source.dtype is DType.INT32:
        yield "Micro has it only for floats", integers.floored
    if integers.lacks_type(writer):
        yield "Micro has it only for floats", integers.through_floats
    if node.op is Op.EXPAND_DIMS and not (source.is_float or source.quantization):
        yield "Micro has it only for floats", lambda _: source.name
    if node.op is Op.TRANSPOSE_CONV and node.activation in ACTIVATION_RANGES.keys() - {Activation.NONE}:
        yield "CMSIS-NN drops its fused activation", cmsis.without_fused_activation
    if node.op is Op.BATCH_MATMUL and second and {source.dtype, second.dtype} == {DType.INT8, DType.INT16}:
        yield "Micro needs both operands at 16 bits", cmsis.with_16_bit_matrix
    if node.op is Op.CONV_2D and second and second.shape[-1] != source.shape[-1] and _is_beyond_8_bits(source, second):
        yield "CMSIS-NN gets groups wrong at this width", cmsis.by_groups
    if has_npu:
        return
    is_by_channel = second and second.data and second.quantization and second.quantization.per_axis
    if node.op is Op.FULLY_CONNECTED and source.dtype is DType.INT16 and is_by_channel:
        yield "CMSIS-NN refuses a 16-bit dense layer with a scale for each channel", cmsis.dense_as_convolution
    is_8_bit = {source.dtype, writer.tensor(node.output).dtype} == {DType.INT8}
    if node.op is Op.SOFTMAX and is_8_bit and source.shape[-1] > cmsis.WIDEST_SOFTMAX:
        yield "Micro's 8-bit softmax aborts on so many equal scores", cmsis.softmax_through_16_bits


def _is_beyond_8_bits(source: Tensor, weights: Tensor) -> bool:
    return bool(weights.data) and (source.dtype is DType.INT16 or weights.dtype is DType.INT4)


def _has_limits(recipe: Recipe) -> bool:
    return bool(recipe.profile.kernels or recipe.profile.npu_kernels)


ADAPT = Pass(
    id=PassId.ADAPT,
    stage=Stage.CONDITION,
    run=_substitute,
    settings=AdaptSettings.of,
    needs=Form.FLOAT,
    leaves=Form.FLOAT,
    applies=_has_limits,
)
KEEP_TO_KERNELS = Pass(
    id=PassId.KEEP_TO_KERNELS,
    stage=Stage.LOWER,
    run=_within_limits,
    settings=AdaptSettings.of,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
    applies=_has_limits,
)
