"""What all tables of a recipe share."""

from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """A field here is a key's one definition: validation, the panel and the reference page all read it."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Conflict(ValueError):
    """A check across several keys failed. It names the one at fault, which pydantic cannot tell."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def setting(default: Any, title: str, description: str, **limits: Any) -> Any:
    return Field(default, title=title, description=description, **limits)


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


# TOML arrays arrive as lists, and a frozen recipe holds tuples.
FromList = BeforeValidator(_as_tuple)
Indices: TypeAlias = Annotated[tuple[Annotated[int, Field(ge=0)], ...], FromList]
