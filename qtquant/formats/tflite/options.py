"""The schema's option tables as plain dictionaries, and back."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema


@cache
def names_of(enumeration: type) -> dict[int, str]:
    """The names of one of the schema's enumerations, by value."""
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


# The options whose values are held by name, and not by number.
_ENUMERATIONS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "quantized_bias_type": schema.TensorType,
    "output_type": schema.TensorType,
    "out_type": schema.TensorType,
    "in_data_type": schema.TensorType,
    "out_data_type": schema.TensorType,
}


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", name).lower()


def read_options(table: Any) -> dict[str, Any]:
    """The fields of an unpacked table that are set, by snake-case name. Vectors become tuples."""
    options: dict[str, Any] = {}
    for field, value in vars(table).items():
        name = _snake_case(field)
        if isinstance(value, np.ndarray):
            options[name] = tuple(value.tolist())
        elif name in _ENUMERATIONS and isinstance(value, int):
            options[name] = names_of(_ENUMERATIONS[name])[value]
        elif value is not None:
            options[name] = value
    return options


def write_options(table_name: str, options: Mapping[str, Any]) -> Any:
    """An unpacked table of that type, from what `read_options` gives. Other fields keep the schema's defaults."""
    table = getattr(schema, f"{table_name}T")()
    fields = {_snake_case(field): field for field in vars(table)}
    for name, value in options.items():
        if name not in fields:
            raise ValueError(f"{table_name} has no field '{name}'")
        if name in _ENUMERATIONS and isinstance(value, str):
            value = getattr(_ENUMERATIONS[name], value)
        elif isinstance(value, tuple):
            value = list(value)
        setattr(table, fields[name], value)
    return table
