"""The `[device]` table: what the result must fit."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import field_validator

from qtquant.errors import RecipeError
from qtquant.recipe.boards import Board, Size, board_name, boards, is_board_file, read_board
from qtquant.recipe.section import Section, setting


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
    board: str | None = setting(
        None,
        "Board",
        "A name from `qtquant boards`, or a board's .toml file. It sets the target, and the budgets that are left out.",
    )
    flash: Size | None = setting(None, "Flash", 'The bytes that the model\'s file may take, as 307200 or "300 KiB".')
    ram: Size | None = setting(None, "RAM", "The bytes that the model's arena may take.")
    helium: bool | None = setting(
        None,
        "Helium",
        "Whether the core has Helium, as the Cortex-M55 and M85 do, whose kernels need more scratch. "
        "Otherwise the board says, or the target.",
    )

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

    def found_board(self) -> Board | None:
        """None for a file that cannot be read, too: a project must open without it. A run then says what is wrong."""
        with suppress(RecipeError):
            return self._read_board()
        return None

    def _read_board(self) -> Board | None:
        if self.board is None:
            return None
        return read_board(Path(self.board).expanduser()) if is_board_file(self.board) else boards()[self.board]

    @field_validator("board")
    @classmethod
    def _known_board(cls, text: str | None) -> str | None:
        if not text:
            return None
        return text if is_board_file(text) else board_name(text)
