"""One plain line for a recipe that does not validate."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from qtquant.errors import RecipeError
from qtquant.findings import Subject
from qtquant.recipe.section import Conflict
from qtquant.wording import suggestion

_KERNEL_DECIDES = "a .tflite cannot express this TVM option, because the runtime's kernels fix it"

# Options of TVM's `qconfig` that we do not have under their own names.
_TVM_OPTIONS = {
    "nbit_input": "use quantize.activation_bits",
    "dtype_input": "use quantize.activation_bits",
    "nbit_weight": "use quantize.weight_bits",
    "dtype_weight": "use quantize.weight_bits",
    "nbit_activation": _KERNEL_DECIDES,
    "dtype_activation": _KERNEL_DECIDES,
    "round_for_shift": _KERNEL_DECIDES,
    "rounding": _KERNEL_DECIDES,
    "calibrate_chunk_by": "calibration always streams, so there is nothing to set",
    "partition_conversions": "use quantize.io_type",
    "debug_enabled_ops": "use layer rules with 'op'",
}


def explain(error: ValidationError, root: type[BaseModel]) -> RecipeError:
    # A misspelt key explains one that is missing.
    problem = min(error.errors(), key=lambda problem: problem["type"] == "missing")
    key, table = _locate(problem["loc"], root)
    if problem["type"] == "extra_forbidden":
        name = str(problem["loc"][-1])
        hint = f"; {_TVM_OPTIONS[name]}" if name in _TVM_OPTIONS else suggestion(name, table.model_fields)
        cause = f"unknown key{hint or _elsewhere(name, root)}"
    elif problem["type"] == "value_error":
        raised = problem["ctx"]["error"]
        key, cause = raised.key if isinstance(raised, Conflict) else key, str(raised)
    elif problem["type"] == "missing":
        cause = "is missing"
    elif problem["type"] == "model_type":
        cause = f"should be a table, not {problem['input']!r}"
    else:
        wanted = problem["msg"].removeprefix("Input ").replace("valid tuple", "list").replace("a valid i", "an i")
        cause = f"{wanted.replace('valid ', '')}, not {problem['input']!r}"
    return RecipeError(f"{key}: {cause}", subject=Subject.setting(key))


def _table_in(annotation: Any) -> type[BaseModel] | None:
    candidates = (annotation, *get_args(annotation))
    return next((kind for kind in candidates if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _locate(location: Sequence[str | int], table: type[BaseModel]) -> tuple[str, type[BaseModel]]:
    """The key as the user wrote it, without pydantic's names for a union's branches, and its table."""
    key = ""
    for part in location:
        if isinstance(part, int):
            key += f"[{part}]"
            continue
        key += f".{part}"
        field = table.model_fields.get(part)
        inner = _table_in(field.annotation) if field else None
        if inner is None:
            break
        table = inner
    return key.removeprefix("."), table


def _elsewhere(name: str, root: type[BaseModel]) -> str:
    for section, field in root.model_fields.items():
        table = _table_in(field.annotation)
        if table and name in table.model_fields:
            return f"; it belongs in [{section}]"
    return ""
