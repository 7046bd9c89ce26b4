"""A model as C source for firmware, with a header that says how to run it on TensorFlow Lite Micro."""

from collections.abc import Sequence

from qtquant.backends.arena import Build, arena_of, device_arena, device_builds
from qtquant.bundled import template
from qtquant.export.c_text import c_float, c_string, c_type, identifier
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model, Op, Tensor
from qtquant.graph.model import ETHOS_U
from qtquant.graph.state import is_stateful
from qtquant.numerics.arrays import Array
from qtquant.recipe.hardware import Core
from qtquant.recipe.runtimes import micro_operators
from qtquant.recipe.targets import Target

# The estimate for a computer can fall a little short.
_SPARE_BYTES_A_NODE = 32
_HEX = [f"0x{value:02x}" for value in range(256)]


def c_sources(
    file: TfliteFile, target: Target, header_name: str, sample: Sequence[Array] | None, *, name: str = ""
) -> tuple[str, str]:
    """The source and its header. `sample` holds the stored inputs and then outputs of one run.

    `name` starts every identifier; otherwise the header's does.
    """
    model, graph = file.model, file.model.main
    operators = micro_operators()
    ends = {f"input{position}": graph.tensors[tensor] for position, tensor in enumerate(graph.inputs)}
    ends |= {f"output{position}": graph.tensors[tensor] for position, tensor in enumerate(graph.outputs)}
    stored = dict(zip(ends, sample, strict=True)) if sample else {}
    values = {
        "name": name or identifier(header_name.rpartition(".")[0]),
        "header": header_name,
        "size": file.size,
        "ends": [_end(end, tensor, stored.get(end)) for end, tensor in ends.items()],
        "methods": sorted({operators[node.kind].method for _, node in model.nodes() if node.kind in operators}),
        "variables": variable_count(model),
        "arena": arena_sizes(model, target),
        "has_cmsis_nn": target.has_cmsis_nn,
        "npu": npu_sentences(model, target),
        "is_stateful": is_stateful(model),
        "unknown": lacking_operators(model),
    }
    source = template("model.c").render(values, bytes=_lines([_HEX[byte] for byte in file.content], 16))
    return source, template("model.h").render(values)


def host_arena_bytes(model: Model) -> int:
    return arena_of(model, Build.HOST).needed + _SPARE_BYTES_A_NODE * len(model.main.nodes)


def arena_sizes(model: Model, target: Target) -> dict[str, int]:
    return {
        "host": host_arena_bytes(model),
        "device": device_arena(model, device_builds(target.on(Core.DSP))).needed,
        "helium": device_arena(model, device_builds(target.on(Core.HELIUM))).needed,
    }


def npu_sentences(model: Model, target: Target) -> list[str]:
    """What the firmware owes a compiled model. The target has an accelerator only if it was compiled for that."""
    calls = [(graph, node) for graph, node in model.nodes() if node.custom_code == ETHOS_U]
    if not calls:
        return []
    npu = f"the {target.accelerator}, and it runs on no other" if target.accelerator else "one kind of Ethos-U"
    sentences = [
        f"Vela has compiled it for {npu}.",
        "It needs a build of Micro with the Ethos-U kernel, and Arm's core driver started first, as in the chip's SDK.",
        "The NPU must be able to reach the model and the arena.",
    ]
    if target.npu_has_own_sram:
        # The operator's inputs are its commands, the weights, the scratch and the cache.
        cache = max(graph.tensors[node.inputs[3]].nbytes for graph, node in calls)
        sentences.append(
            f"Its memory mode is dedicated_sram: beside the arena, give ethosu_init {cache:,} bytes of fast memory."
        )
    elif target.memory_mode:
        sentences.append(f"Its memory mode is {target.memory_mode}.")
    return sentences


def lacking_operators(model: Model) -> list[str]:
    """Those that Micro's resolver has no method for, by names that are safe in a C comment."""
    kinds = {node.kind for _, node in model.nodes()} - micro_operators().keys()
    return [identifier(kind).upper() for kind in sorted(kinds)]


def variable_count(model: Model) -> int:
    """Each graph that uses a variable has a handle of its own for it."""
    handles = [node.options for _, node in model.nodes() if node.op is Op.VAR_HANDLE]
    return len({(options.get("container"), options.get("shared_name")) for options in handles})


def _lines(words: Sequence[str], per_line: int) -> str:
    return ",\n".join("    " + ", ".join(words[start : start + per_line]) for start in range(0, len(words), per_line))


def _end(name: str, tensor: Tensor, sample: Array | None) -> dict[str, object]:
    parameters = tensor.quantization if tensor.quantization and not tensor.quantization.per_axis else None
    # C has no type for some tensors, and a result whose size depends on the values would not fill its array.
    values = []
    if sample is not None and sample.size == tensor.size and c_type(tensor.dtype):
        values = sample.ravel().tolist()
    return {
        "name": name,
        "quoted": c_string(tensor.file_name),
        "type": c_type(tensor.dtype),
        "shape": ", ".join(map(str, tensor.shape or (1,))),
        "size": tensor.size,
        "scale": c_float(parameters.scale) if parameters else None,
        "zero_point": parameters.zero_point if parameters else None,
        "sample": _lines([c_float(value) if isinstance(value, float) else str(int(value)) for value in values], 12),
    }
