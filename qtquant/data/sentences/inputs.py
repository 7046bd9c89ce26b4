"""Which of a model's inputs takes the ids, which the mask, and so on."""

import re
from collections.abc import Sequence
from enum import StrEnum

from qtquant.data.preprocessing import takes_real_values
from qtquant.data.sentences.lookups import MOST_TYPES, table_rows
from qtquant.errors import DataError
from qtquant.graph import DType, Graph, Model, Port
from qtquant.wording import listed


class Part(StrEnum):
    """What an input takes of an encoded sentence. The value is what messages call it."""

    IDS = "token ids"
    MASK = "attention mask"
    # PyTorch's own layers mark the padding, and not the tokens.
    PADDING = "mask of the padding"
    TYPES = "token types"
    POSITIONS = "positions"


_NAMES = {
    Part.IDS: r"(input_?)?(word_?|token_?)?ids|(input_?)?tokens",
    Part.MASK: r"((input|attention|attn|padding)_?)?masks?",
    Part.PADDING: r"(src_)?key_padding_mask",
    Part.TYPES: r"(input_?)?(token_?type|type|segment)_?ids|segments",
    Part.POSITIONS: r"(input_?)?(position|pos)_?ids|positions",
}
# What exporters put around a name, as in "serving_default_input_ids_1:0".
_DECORATED = r"(.*/|serving_default_)?({})(_\d+)?([:.]\d+)?"


def takes_tokens(model: Model) -> bool:
    """Whether any input could be token ids."""
    return any(_may_be_ids(port, model.main) for port in _main_ports(model))


def named_part(port: Port) -> Part | None:
    for part, pattern in _NAMES.items():
        if any(re.fullmatch(_DECORATED.format(pattern), alias, re.IGNORECASE) for alias in port.aliases):
            return part
    return None


def match_inputs(model: Model, origin: str) -> dict[Part, Port]:
    """Every input of the main graph: by its name, and then by elimination. Raises where that leaves a doubt."""
    ports = _main_ports(model)
    if not takes_tokens(model):
        raise DataError(f"{origin}: holds text, and the model has no input for token ids; it has {_names(ports)}")
    matched: dict[Part, Port] = {}
    for port in ports:
        part = named_part(port)
        if part in matched:
            raise _unclear(origin, [matched[part], port])
        if part:
            matched[part] = port
    others = [port for port in ports if named_part(port) is None]
    rows = {port.tensor.name: table_rows(model.main, port.tensor.name) for port in others}

    if Part.IDS not in matched:
        of_words = [port for port in others if (rows[port.tensor.name] or 0) > MOST_TYPES]
        candidates = of_words or [port for port in others if _may_be_ids(port, model.main)]
        if len(candidates) != 1:
            raise _unclear(origin, others or ports)
        matched[Part.IDS] = candidates[0]
    others = [port for port in others if port is not matched[Part.IDS]]
    parts = [_part_left(matched, rows[port.tensor.name]) for port in others]
    for port, part in zip(others, parts, strict=True):
        if part is None or parts.count(part) > 1:
            raise _unclear(origin, others)
        matched[part] = port
    return matched


def _part_left(matched: dict[Part, Port], rows: int | None) -> Part | None:
    """For an input that indexes a table of that many rows, or none."""
    has_mask = Part.MASK in matched or Part.PADDING in matched
    if rows is None and not has_mask:
        return Part.MASK
    # Some models make the types one-hot, and look nothing up.
    if (rows is None or rows <= MOST_TYPES) and Part.TYPES not in matched:
        return Part.TYPES
    return None


def _main_ports(model: Model) -> list[Port]:
    return [port for port in model.ports if port.graph == 0]


def _may_be_ids(port: Port, graph: Graph) -> bool:
    dtype = port.tensor.dtype
    is_integer = dtype.is_numeric and dtype is not DType.BOOL and not takes_real_values(port)
    # Keras gives an embedding a float input unless it is told otherwise.
    return is_integer or named_part(port) is Part.IDS or table_rows(graph, port.tensor.name) is not None


def _names(ports: Sequence[Port]) -> str:
    return listed(f"'{port.aliases[0]}'" for port in ports)


def _unclear(origin: str, ports: Sequence[Port]) -> DataError:
    return DataError(
        f"{origin}: it is unclear what of a sentence goes to {_names(ports)}; name the model's inputs input_ids, "
        "attention_mask, token_type_ids and position_ids, or give an .npz with an array for each"
    )
