"""The `boards` command's work."""

from qtquant.cli.requests import Outcome, Table
from qtquant.export.schema import document
from qtquant.recipe.boards import Board, boards
from qtquant.wording import size_text

_EXPLANATION = (
    "The model gets what is left beside the runtime and the application. "
    "Choose a board with --set device.board=NAME, or give a .toml file of your own in its place."
)


def list_boards(*, as_json: bool) -> Outcome:
    if as_json:
        return Outcome([document(boards=[_entry(name, board) for name, board in boards().items()])])
    rows = [["Name", "Board", "Core", "MHz", "Flash", "for the model", "RAM", "for the model"]]
    for name, board in boards().items():
        sizes = board.flash, board.flash_for_model, board.ram, board.ram_for_model
        core = f"{board.core} + {board.npu}" if board.npu else board.core
        rows.append([name, board.title, core, f"{board.clock_mhz:g}", *map(size_text, sizes)])
    return Outcome([Table(rows, numeric_from=3), _EXPLANATION])


def _entry(name: str, board: Board) -> dict[str, object]:
    """Programs rely on these fields."""
    return {
        "name": name,
        "title": board.title,
        "chip": board.chip,
        "core": board.core,
        "clock_mhz": board.clock_mhz,
        "npu": board.npu or None,
        "target": board.targets[0],
        "flash": board.flash,
        "ram": board.ram,
        "flash_reserved": board.flash_reserved,
        "ram_reserved": board.ram_reserved,
        "note": board.note,
        "sources": board.sources,
    }
