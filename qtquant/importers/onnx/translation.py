"""From an ONNX model to our graph, at one choice of sizes for its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnx import ModelProto, ValueInfoProto

from qtquant.findings import Code, Finding, Remedy, Severity, Subject, SubjectKind
from qtquant.graph import DType, Model, Signature
from qtquant.graph.names import Names
from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.naming import Layer
from qtquant.importers.building.value import Value, as_value
from qtquant.importers.building.view import CHANNELS_LAST
from qtquant.importers.onnx.call import Entry
from qtquant.importers.onnx.coded import Coded
from qtquant.importers.onnx.images import is_feature_map
from qtquant.importers.onnx.inputs import Input
from qtquant.importers.onnx.refusals import Refusal, Refused
from qtquant.importers.onnx.switches import Switch
from qtquant.importers.onnx.tensors import dtype_of
from qtquant.importers.onnx.walker import Walker
from qtquant.wording import listed


@dataclass(frozen=True)
class Translation:
    model: Model
    findings: tuple[Finding, ...]
    switches: tuple[Switch, ...]


def translate(proto: ModelProto, inputs: Sequence[Input], *, moves_channels: bool, unroll: bool) -> Translation:
    """Raises `Refused` or `Misfit`."""
    builder, names = Builder(), Names()
    tensors, values = {}, {}
    for given in inputs:
        builder.layer = Layer(f"{given.name}/cast")
        tensors[names.claim(given.name)], values[given.name] = given.add_to(builder)
    walker = Walker(proto, builder, unroll=unroll)
    results = walker.walk(values)

    moved = [given.name for given in inputs if given.is_moved]
    # A state comes out as it must go in again. Its other sizes may be open, so it is known by its channels.
    state_channels = [given.sizes[1] for given in inputs if len(given.sizes) == 4 and not given.is_moved]
    outputs: dict[str, str] = {}
    for declared, result in zip(proto.graph.output, results, strict=True):
        name = names.claim(declared.name)
        builder.layer = Layer(name, instance=-1)
        value, dtype = _typed(builder, declared, result)
        if moves_channels and is_feature_map(value) and value.shape[1] not in state_channels:
            moved.append(name)
        outputs[name] = _own_tensor(value, dtype, [*tensors.values(), *outputs.values()], is_moved=name in moved)

    graph, findings = walker.learned_scales.attached(builder.finish(tensors, outputs))
    model = Model(
        (graph,),
        (Signature.default(graph.inputs, graph.outputs),),
        channels_moved=frozenset(moved),
        example_values={switch.input: switch.value_for(switch.outcome) for switch in walker.switches},
    )
    findings += [switch.finding for switch in walker.switches]
    return Translation(
        model, (*findings, *_unrolling_findings(walker.unrolled), *_layout_findings(moved)), tuple(walker.switches)
    )


def _typed(builder: Builder, declared: ValueInfoProto, result: Entry) -> tuple[Value, DType]:
    """An output's value, and the type that it is to have."""
    try:
        if isinstance(result, list):
            raise Unsupported("is a sequence")
        value = result.codes() if isinstance(result, Coded) else as_value(builder, result)
        element_type = declared.type.tensor_type.elem_type
        return value, dtype_of(element_type) if element_type else DType.of(value.dtype)
    except Unsupported as reason:
        raise Refused([Refusal("Output", declared.name, str(reason))]) from reason


def _own_tensor(value: Value, dtype: DType, taken: Sequence[str], *, is_moved: bool) -> str:
    """Each output needs a node of its own."""
    builder = value.builder
    tensor = Value.of(builder, value.stored(CHANNELS_LAST if is_moved else None)).cast(dtype).tensor
    while tensor in taken or builder.tensors[tensor].is_constant:
        tensor = builder.reshaped(tensor, builder.shapes[tensor], always=True)
    return tensor


def _unrolling_findings(steps: Mapping[str, int]) -> list[Finding]:
    if not steps:
        return []
    layers = listed(f"'{name}' to {count} steps" for name, count in steps.items())
    text = (
        f"unrolled {layers}, which enlarges the file: TFLite fuses only an LSTM that starts from zero and does not "
        "give its cell. A model of one step, with its state as an input and an output, stays small"
    )
    return [Finding(Code.UNROLLED, text, Subject.layers(steps), severity=Severity.NOTE)]


def _layout_findings(moved: Sequence[str]) -> list[Finding]:
    if not moved:
        return []
    described = listed(f"'{name}'" for name in moved)
    text = (
        f"{described} {'has its' if len(moved) == 1 else 'have their'} channels last (NHWC), not first as in the source"
    )
    remedy = Remedy("Keep the source's layout", {"data.layout": "source"})
    return [Finding(Code.CHANNELS_LAST, text, Subject(SubjectKind.TENSORS, tuple(moved)), (remedy,), Severity.NOTE)]
