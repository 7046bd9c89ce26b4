"""Files that list a model's classes in order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from unicodedata import normalize

from qtquant.data.spreadsheet import NO_HEADER, Row, filled_columns, is_number, read_rows
from qtquant.data.text import read_json, read_text, read_yaml
from qtquant.errors import DataError
from qtquant.wording import suggestion

_USUAL_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels", "data.yaml", "dataset.yaml")
# "0 person", "0: person" and "0,person".
_NUMBERED = re.compile(r"([0-9]{1,6})(?:\s*[:,;|]\s*|\s+)(.+)")
# pandas writes whole numbers as 1.0 once a column has had a gap.
_WHOLE_NUMBER = re.compile(r"[0-9]{1,6}(\.0+)?")
_HEADING = re.compile(r"((class|label|category|name|id|index)(e?s)?[\s,;:|_]*)+", re.IGNORECASE)
_SEPARATORS = ",;|\t "
_MOST_BYTES = 16 << 20


def read_class_names(path: Path) -> dict[int, str]:
    """By class index, from a line or a CSV row for each class, a JSON list or table, or a `data.yaml`."""
    if path.suffix.lower() in (".yaml", ".yml"):
        names = _from_listing(read_yaml(path).get("names"))
    elif path.suffix.lower() == ".json":
        names = _from_listing(read_json(path, _MOST_BYTES))
    elif path.suffix.lower() in (".csv", ".tsv"):
        names = _from_numbered_rows(read_rows(path)) or _from_lines(path)
    else:
        names = _from_lines(path)
    if not names:
        raise DataError(f"{path}: lists no class names")
    return names


def find_class_names(folders: Iterable[Path]) -> Path | None:
    """A file of class names under one of its usual names, in the first of these folders that has one."""
    for folder in filter(Path.is_dir, folders):
        files = {file.name.lower(): file for file in folder.glob("*.*")}
        if found := next((files[name] for name in _USUAL_FILES if name in files), None):
            return found
    return None


class ClassIndex:
    """Finds a class by its name, in any case and with spaces, hyphens or underscores between its words."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self._names = names
        # Of two classes with one name, the first has it.
        last_first = sorted(names.items(), reverse=True)
        self._exact = {name: index for index, name in last_first}
        self._loose = {_loosely(name): index for index, name in last_first}

    def find(self, name: str) -> int | None:
        return self._exact.get(name, self._loose.get(_loosely(name)))

    def require(self, name: str, origin: object) -> int:
        index = self.find(name)
        if index is None:
            hint = suggestion(name, self._names.values())
            raise DataError(f"{origin}: the label '{name}' is not among the class names{hint}")
        return index


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", normalize("NFKC", name).casefold()).strip()


def _from_listing(listing: object) -> dict[int, str]:
    if isinstance(listing, list):
        return {index: name for index, name in enumerate(listing) if isinstance(name, str)}
    if not isinstance(listing, dict):
        return {}
    if all(type(index) is int for index in listing.values()):
        # Keras's `class_indices` and torchvision's `class_to_idx`.
        return {index: name for name, index in listing.items()}
    return {int(key): name for key, name in listing.items() if re.fullmatch("[0-9]{1,6}", key) and type(name) is str}


def _from_numbered_rows(rows: Sequence[Row]) -> dict[int, str]:
    """Empty unless one column numbers the classes and another names them."""
    for number_column in filled_columns(rows):
        cells = list(dropwhile(lambda cell: not is_number(cell), (row.cell(number_column) for row in rows)))
        if len(cells) < 2 or not all(map(_WHOLE_NUMBER.fullmatch, cells)):
            continue
        numbers = [int(float(cell)) for cell in cells]
        above, body = rows[: -len(cells)], rows[-len(cells) :]
        others = [column for column in filled_columns(body) if column != number_column]
        header = above[-1] if above else NO_HEADER
        # Further cells without a heading are the rest of a name, as in "0,tench, Tinca tinca".
        are_columns = len(others) == 1 or all(map(header.cell, others))
        if others and are_columns and _look_like_indices(numbers):
            name_column = _name_column(header, body[0], others)
            return {number: row.cell(name_column) for number, row in zip(numbers, body, strict=True)}
    return {}


def _name_column(header: Row, first_row: Row, columns: Sequence[int]) -> int:
    def merit(column: int) -> tuple[bool, bool, bool]:
        heading = header.cell(column)
        return not is_number(first_row.cell(column)), "name" in heading.casefold(), bool(_HEADING.fullmatch(heading))

    return max(columns, key=merit)


def _look_like_indices(numbers: Sequence[int]) -> bool:
    """Numbers of classes differ and start where counting does. "10 euro" and "20 euro" are names."""
    return len(set(numbers)) == len(numbers) and min(numbers, default=0) <= 1


def _from_lines(path: Path) -> dict[int, str]:
    lines = [line.strip(_SEPARATORS + "\xa0") for line in read_text(path, _MOST_BYTES).splitlines()]
    lines = [line for line in lines if line and not line.startswith("# ")]
    if len(lines) > 1 and _HEADING.fullmatch(lines[0]):
        del lines[0]
    if len(lines) == 1:
        lines = re.split(r"\s*[,;|\t]\s*", lines[0])
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    numbers = [int(match[1]) for match in numbered]
    if len(numbered) == len(lines) and _look_like_indices(numbers):
        return {number: _unquoted(match[2]) for number, match in zip(numbers, numbered, strict=True)}
    return dict(enumerate(map(_unquoted, lines)))


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] and name[0] in "'\"" else name
