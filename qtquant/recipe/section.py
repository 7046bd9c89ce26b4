"""What all tables of a recipe share."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator


class Section(BaseModel):
    """A field here is a key's one definition: validation, the panel and the reference page all read it."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        is_choice = any(get_origin(part) is Literal for part in (annotation, *get_args(annotation)))
        return value.lower() if is_choice and isinstance(value, str) else value


class Conflict(ValueError):
    """A check across several keys failed. It names the one at fault, which pydantic cannot tell."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def setting(default: Any, title: str, description: str, **limits: Any) -> Any:
    return Field(default, title=title, description=description, **limits)


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _path_text(value: object) -> object:
    if value == "":
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def with_home(text: str) -> Path:
    """The path with its `~` expanded. `Path.expanduser` would raise where that names no user, as in `~a.toml`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


# A file may be given as a `Path`, and an empty text unsets it.
FromPath = BeforeValidator(_path_text)
# TOML arrays arrive as lists, and a frozen recipe holds tuples.
FromList = BeforeValidator(_as_tuple)
Indices: TypeAlias = Annotated[tuple[Annotated[int, Field(ge=0)], ...], FromList]
