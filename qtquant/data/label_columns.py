"""Labels in a table's columns: a class, several classes, or numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qtquant.data.class_names import ClassIndex
from qtquant.data.labels import Labels, are_numerals, labels_from_array
from qtquant.data.source import Wanted
from qtquant.data.spreadsheet import Row, is_number, read_numbers
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.wording import listed, suggestion

LABEL_HINT = "if one column holds labels, head it 'label' or name it in data.label_columns"
# The surest first: a "category" or a "y" may well be something that the model takes.
_LABEL_HEADINGS = ("label", "labels", "target", "class", "category", "y")
_ONE_OF_SEVERAL = re.compile(r"(label|target|class)([ _.-].+|[0-9]+)|y[ _.-]?[0-9]+", re.IGNORECASE)
# What may part several classes in one cell.
_CLASS_SEPARATORS = (";", "|", ",", " ")
# Those of them that one name may hold.
_WITHIN_NAMES = (",", " ")


def is_label_heading(cell: str) -> bool:
    return cell.casefold() in _LABEL_HEADINGS


def label_columns(header: Row, path: Path) -> list[int]:
    """The columns that are headed like labels, the surest first."""
    headings = [cell.casefold() for cell in header.cells]
    columns = [column for column, heading in enumerate(headings) if heading in _LABEL_HEADINGS]
    columns.sort(key=lambda column: _LABEL_HEADINGS.index(headings[column]))
    if columns and headings[columns[0]] != "y" and headings.count(headings[columns[0]]) > 1:
        raise DataError(f"{path}: several columns are headed '{header.cell(columns[0])}'; rename all but one")
    return columns


def named_columns(path: Path, header: Row, names: Sequence[str]) -> list[int]:
    """Those that `data.label_columns` names, in its order."""
    headings = [cell.casefold() for cell in header.cells]
    for name in names:
        if name.casefold() not in headings:
            hint = suggestion(name, header.cells) or f"; it has {listed(filter(None, header.cells), 12) or 'no header'}"
            raise DataError(f"{path}: has no column '{name}', which data.label_columns names{hint}")
    return [headings.index(name.casefold()) for name in names]


def numbered_columns(header: Row, wanted: Wanted) -> list[int]:
    """Those headed like `target_x` or `y1`, if there is one for each of the model's values."""
    columns = [column for column, cell in enumerate(header.cells) if _ONE_OF_SEVERAL.fullmatch(cell)]
    return columns if len(columns) in wanted.output_sizes and not any(map(is_label_heading, header.cells)) else []


def labels_from_columns(path: Path, rows: Sequence[Row], header: Row, columns: Sequence[int], wanted: Wanted) -> Labels:
    """A row whose cells are empty has no label."""
    has_label = [any(row.cell(column) for column in columns) for row in rows]
    labelled = [row for row, has in zip(rows, has_label, strict=True) if has]
    if not labelled:
        return _unusable(path, "the column of labels is empty, so the original's answers stand for them")
    if len(columns) == 1:
        labels = _from_one_column(path, labelled, columns[0], wanted)
    else:
        columns = _in_class_order(header, columns, wanted)
        labels = labels_from_array(read_numbers(path, labelled, columns), str(path))
        if header.cells:
            labels = replace(labels, class_names=dict(enumerate(map(header.cell, columns))))
    return labels.scattered(np.flatnonzero(has_label), len(rows))


def _unusable(path: Path, reason: str) -> Labels:
    return Labels(findings=(Finding(Code.UNUSABLE_LABELS, f"{path}: {reason}", Subject.samples(str(path))),))


def _in_class_order(header: Row, columns: Sequence[int], wanted: Wanted) -> Sequence[int]:
    """Columns that are headed by the classes count as `task.classes` does, unless the recipe gives their order."""
    classes = ClassIndex(wanted.class_names)
    by_class = {classes.find(header.cell(column)): column for column in columns}
    if wanted.settings.label_columns or set(by_class) != set(range(len(columns))):
        return columns
    return [by_class[index] for index in range(len(columns))]


def _from_one_column(path: Path, rows: Sequence[Row], column: int, wanted: Wanted) -> Labels:
    cells = [row.cell(column) for row in rows]
    if all(cell.startswith("[") and cell.endswith("]") for cell in cells) and any("," in cell for cell in cells):
        # [0, 1] may be two classes or two flags, and ["a", "b"] two classes or the tags of two words.
        way_out = "write several classes as cat;dog, or give each class a column"
        return _unusable(path, f"labels such as {cells[0]} are lists, which are not used; {way_out}")
    if several := _several_classes(cells, wanted):
        return several
    words = [row for row in rows if not is_number(row.cell(column))]
    if 0 < 2 * len(words) < len(cells):
        raise DataError(f"{path}: line {words[0].line} has '{words[0].cell(column)}' among numeric labels")
    return labels_from_array(np.array(cells) if words else read_numbers(path, rows, [column]), str(path))


def _several_classes(cells: Sequence[str], wanted: Wanted) -> Labels | None:
    """From cells such as "cat;dog". One name may hold a comma too, so the parts must be the model's classes."""
    width = wanted.output_sizes[0]
    classes = ClassIndex(wanted.class_names)
    whole_cells = set(cells)
    if all(classes.find(cell) is not None for cell in whole_cells):
        return None
    for separator in _CLASS_SEPARATORS:
        parts = [list(filter(None, map(str.strip, cell.split(separator)))) for cell in cells]
        names = sorted({name for own in parts for name in own})
        if max(map(len, parts)) < 2 or (separator == "," and all(map(is_number, cells))):
            continue
        is_guess = not (wanted.class_names or are_numerals(names))
        if is_guess and separator in _WITHIN_NAMES and len(whole_cells) <= width:
            # "spam" and "not spam" are two classes, though they have just two words as well.
            continue
        class_names = wanted.class_names or dict(enumerate(names if len(names) == width else ()))
        numbers = list(map(int if are_numerals(names) else ClassIndex(class_names).find, names))
        if all(number is not None and number < width for number in numbers):
            number_of = dict(zip(names, numbers, strict=True))
            values = np.zeros((len(cells), width))
            for row, own in zip(values, parts, strict=True):
                row[np.array([number_of[name] for name in own], int)] = 1
            return Labels(values=values, class_names={} if are_numerals(names) else class_names)
    return None
