"""The `[device]` table: what the result must fit."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import field_validator

from qtquant.errors import RecipeError
from qtquant.recipe.boards import Board, Size, board_name, boards, is_board_file, read_board
from qtquant.recipe.hardware import NPU_TARGETS, MemoryMode, NpuName, target_of
from qtquant.recipe.section import FromPath, Section, setting, with_home


@dataclass(frozen=True)
class Budgets:
    """The bytes that a model may take. None stands for no limit."""

    # A board's title, or empty for bare budgets.
    board: str
    flash: int | None
    ram: int | None
    # What was taken off the board's own sizes, for the runtime and the application.
    flash_reserved: int = 0
    ram_reserved: int = 0

    @property
    def device(self) -> str:
        return f"the {self.board or 'device'}"


class DeviceSettings(Section):
    board: Annotated[str | None, FromPath] = setting(
        None,
        "Board",
        "A name from `qtquant boards`, or a board's .toml file. It sets the target, and the budgets that are left out.",
    )
    flash: Size | None = setting(None, "Flash", 'The bytes that the model\'s file may take, as 307200 or "300 KiB".')
    ram: Size | None = setting(
        None, "RAM", "The bytes that the model's arena may take. Without a board, it sets the target to micro."
    )
    core: str | None = setting(
        None,
        "Core",
        'Such as "Cortex-M4". It chooses the kernels whose scratch and time are counted. If unset, the board\'s, '
        "or a Cortex-M4, or beside an NPU a Cortex-M55.",
    )
    cmsis_nn: bool = setting(
        False, "CMSIS-NN only", "The firmware has CMSIS-NN, so the reference kernels' scratch need not be counted."
    )
    clock_mhz: float | None = setting(None, "Clock, MHz", "For the time on the device. If unset, the board's.", gt=0)
    npu: NpuName | None = setting(
        None, "NPU", 'An Ethos-U with its multiply-adds a cycle, such as "ethos-u55-64". It sets the target.'
    )
    memory_mode: MemoryMode | None = setting(
        None,
        "NPU memory",
        "shared_sram: weights in flash, the arena in SRAM. sram_only: both in SRAM. dedicated_sram, for the U65 and "
        "U85: both in DRAM, with a cache in SRAM. If unset, the board's, or Vela's default.",
    )

    @property
    def targets(self) -> tuple[str, ...]:
        """Those that suit it, the best first. Empty if any does."""
        if self.npu:
            return target_of(self.npu), "micro"
        if board := self.found_board():
            return board.targets
        # Only a microcontroller's RAM can be counted.
        return ("micro", *NPU_TARGETS) if self.ram is not None else ()

    @property
    def name(self) -> str:
        return Path(self.board).stem if self.board else "the device"

    @property
    def has_budgets(self) -> bool:
        return (self.board, self.flash, self.ram) != (None, None, None)

    def budgets(self) -> Budgets | None:
        """Raises if the board's file cannot be read."""
        board = self._read_board()
        if board is None:
            return Budgets("", self.flash, self.ram) if self.has_budgets else None
        return Budgets(
            board=board.title,
            flash=board.flash_for_model if self.flash is None else self.flash,
            ram=board.ram_for_model if self.ram is None else self.ram,
            flash_reserved=board.flash_reserved if self.flash is None else 0,
            ram_reserved=board.ram_reserved if self.ram is None else 0,
        )

    def check_board(self) -> None:
        """Raises if its file cannot be read, before any work is wasted."""
        self._read_board()

    def found_board(self) -> Board | None:
        """None for a file that cannot be read, too: a project must open without it. A run then says what is wrong."""
        with suppress(RecipeError):
            return self._read_board()
        return None

    def _read_board(self) -> Board | None:
        if self.board is None:
            return None
        return read_board(with_home(self.board)) if is_board_file(self.board) else boards()[self.board]

    @field_validator("board")
    @classmethod
    def _known_board(cls, text: str | None) -> str | None:
        return text if text is None or is_board_file(text) else board_name(text)
