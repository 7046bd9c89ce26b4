"""Boards: the files in `resources/boards`, or one of the user's own."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, ValidationError, model_validator

from qtquant.bundled import RESOURCES
from qtquant.errors import RecipeError
from qtquant.findings import Subject
from qtquant.recipe.hardware import Core, MemoryMode, NpuName, target_of
from qtquant.recipe.messages import explain
from qtquant.recipe.section import Conflict, FromList, Section
from qtquant.wording import suggestion

_MOST_FILE_BYTES = 1 << 16


def parse_size(value: object) -> object:
    """Bytes, from a text with a unit. Anything else is left for the field to judge."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\s*0x[\da-f]+\s*", value, re.IGNORECASE):
        return int(value, 16)
    # A datasheet's "256 KB" is binary and a standard's is not. Nor is "1,500" the same number everywhere.
    if match := re.fullmatch(r"\s*([\d.]+)\s*([kmg])b?\s*", value, re.IGNORECASE):
        number, prefix = match[1], match[2].upper()
        raise ValueError(f"'{value}' may count in 1,000s or 1,024s; write '{number} {prefix}iB', or a number of bytes")
    if not re.fullmatch(r"\s*(\d+\s*b?|\d+(\.\d+)?\s*[kmg]ib)\s*", value, re.IGNORECASE):
        raise ValueError(f"should be a number of bytes or a size such as '300 KiB', not '{value}'")
    return int(TypeAdapter(ByteSize).validate_python(value.strip()))


Size: TypeAlias = Annotated[int, BeforeValidator(parse_size), Field(ge=0)]


class Board(Section):
    title: str
    chip: str = ""
    core: str = ""
    clock_mhz: float | None = Field(None, gt=0)
    flash: Size
    ram: Size
    npu: NpuName = ""
    memory_mode: MemoryMode = "shared_sram"
    # For Micro with its kernels, and for the application with its stack.
    flash_reserved: Size = 192 << 10
    ram_reserved: Size = 32 << 10
    # Whether its firmware usually has the Arduino port of Micro, which is old.
    arduino: bool = False
    note: str = ""
    sources: Annotated[tuple[str, ...], FromList] = ()

    @property
    def flash_for_model(self) -> int:
        return self.flash - self.flash_reserved

    @property
    def ram_for_model(self) -> int:
        return self.ram - self.ram_reserved

    @property
    def has_helium(self) -> bool:
        return Core.of(self.core) is Core.HELIUM

    @property
    def targets(self) -> tuple[str, ...]:
        """Those that it runs, the best first."""
        return (target_of(self.npu), "micro") if self.npu else ("micro",)

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        for key, size, reserved in (("flash", self.flash, self.flash_reserved), ("ram", self.ram, self.ram_reserved)):
            if size <= reserved:
                raise Conflict(
                    key, f"{size:,} bytes leave nothing beside a reserve of {reserved:,}; set a lesser {key}_reserved"
                )
        return self


@cache
def boards() -> dict[str, Board]:
    """By name."""
    paths = {path.stem: path for path in (RESOURCES / "boards").glob("*.toml")}
    return {name: read_board(paths[name]) for name in sorted(paths)}


def is_board_file(text: str) -> bool:
    return text.lower().endswith(".toml")


def board_name(text: str) -> str:
    """A board's name as it is listed, from that or its title in any case, with any separators."""
    for name, board in boards().items():
        if _letters(text) in (_letters(name), _letters(board.title)):
            return name
    hint = suggestion(text.lower(), boards()) or "; 'qtquant boards' lists them, or give a .toml file of your own"
    raise ValueError(f"'{text}' is unknown{hint}")


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def read_board(path: Path) -> Board:
    try:
        if path.stat().st_size > _MOST_FILE_BYTES:
            raise _bad_file(path, "is too large for a board's file")
        keys: dict[str, Any] = tomllib.loads(path.read_text("utf-8-sig"))
        return Board.model_validate({"title": f"board in {path.name}"} | keys)
    except OSError as error:
        raise _bad_file(path, error.strerror) from error
    except UnicodeDecodeError as error:
        raise _bad_file(path, "a board's file must be UTF-8 text; save it with that encoding") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _bad_file(path, f"not valid TOML: {error}") from error
    except ValidationError as error:
        raise _bad_file(path, explain(error, Board)) from None


def _bad_file(path: Path, cause: object) -> RecipeError:
    return RecipeError(f"device.board: {path}: {cause}", subject=Subject.setting("device.board"))
