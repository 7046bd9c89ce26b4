"""Lookup-table compression for Micro, wherever it makes a layer smaller."""

from dataclasses import replace

from qtquant.findings import Code, Remedy, Subject
from qtquant.formats.tflite.lookup import DECODE, encode
from qtquant.graph import DType, Editor, Graph, Node, Op, Tensor
from qtquant.graph.layers import channel_axis
from qtquant.passes.base import Context, Pass, no_settings, on_each_entry
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.wording import size_text

# The tables of one more operator and its two more tensors.
_OVERHEAD_BYTES = 200
_LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)


def _compress(graph: Graph, context: Context[None]) -> Graph:
    editor, shrunk = Editor(graph), False
    for node in graph.nodes:
        if node.op not in _LAYERS:
            continue
        weights = graph.tensors[node.inputs[1]]
        if not weights.data or not weights.quantization:
            continue
        # Micro takes one table a channel exactly where there is one scale a channel.
        parts = encode(weights.array, channel_axis(node, len(weights.shape)) if weights.quantization.per_axis else None)
        size = sum(part.nbytes for part in parts) + _OVERHEAD_BYTES if parts else weights.nbytes
        if parts is None or size >= weights.nbytes:
            context.declined("No lookup table: the weights have too many values for one to save anything", node)
            continue
        inputs = [
            Tensor.constant(f"{node.name}/{role}", part)
            for role, part in zip(("indices", "tables"), parts, strict=True)
        ]
        if weights.stored_name is not None:
            # The names have been shortened, so these get short ones too.
            inputs = [replace(tensor, name=f"{weights.stored_name}s") for tensor in inputs]
        result = editor.add_like(weights.name, "decoded", data=None, dtype=DType.INT8)
        editor.update_tensor(replace(editor.tensors[result], stored_name=weights.stored_name))
        names = tuple(map(editor.add_tensor, inputs))
        editor.add_node(Node(f"{node.name}/decode", Op.CUSTOM, names, (result,), custom_code=DECODE))
        editor.update_node(node.with_input(1, result))
        context.changed(f"From {size_text(weights.nbytes)} to {size_text(size)}", node)
        shrunk = True
    if not shrunk:
        context.warn(
            Code.SETTING_NOT_HONOURED,
            "lookup tables would shrink no layer; cluster the weights or give them fewer bits",
            subject=Subject.setting("compress.lookup_tables"),
            remedies=[Remedy("Do without them", {"compress.lookup_tables": False})],
        )
    return editor.finish()


LOOKUP_TABLES = Pass(
    id=PassId.LOOKUP_TABLES,
    stage=Stage.LOWER,
    run=on_each_entry(_compress),
    settings=no_settings,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
    switch="compress.lookup_tables",
    applies=lambda recipe: recipe.profile.lookup_tables,
)
