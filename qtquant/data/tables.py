"""Samples in a CSV table: one a row, with a header if there is a column of labels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median_low

from qtquant.data.column import Column
from qtquant.data.columns import Columns, choose_columns, column_name
from qtquant.data.label_columns import (
    LABEL_HINT,
    is_label_heading,
    labels_from_columns,
    named_columns,
    numbered_columns,
)
from qtquant.data.labels import Labels, unlabelled_findings
from qtquant.data.layout import find_layout
from qtquant.data.source import Noun, RawSamples, Wanted
from qtquant.data.spreadsheet import NO_HEADER, TRUTH_VALUES, Row, is_number, read_numbers, read_rows
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.wording import counted, listed

# The last rows show how many numbers a row of samples has.
_TYPICAL_ROWS = 25
_MOST_NAMED_COLUMNS = 12
_SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "average", "mean")


def read_table(path: Path, wanted: Wanted, *, remark_heads: bool = False) -> RawSamples:
    """A table that needs a header and has none is read again, with `remark_heads`."""
    rows = read_rows(path, remark_heads=remark_heads)
    header, body = _header_and_body(path, rows)
    may_find_header = not (header.cells or remark_heads)
    if may_find_header and wanted.settings.label_columns:
        return read_table(path, wanted, remark_heads=True)
    body, summaries = without_summaries(body)
    columns = _columns_for(path, header, body, wanted)
    if may_find_header and not _fits(wanted, len(columns.values)):
        return read_table(path, wanted, remark_heads=True)
    values = read_numbers(path, body, columns.values)
    names, subject = [f"line {row.line}" for row in body], Subject.samples(str(path))
    labels = labels_from_columns(path, body, header, columns.labels, wanted) if columns.labels else Labels()
    findings = (*labels.findings, *unlabelled_findings(names, labels, str(path), subject, Noun.ROW))
    findings += summary_findings(path, summaries)
    findings += _skipped_row_findings(path, [row for row in rows if header.line < row.line < body[0].line])
    remarks = _remarks(header, columns)
    if remarks:
        severity = Severity.WARNING if columns.left_out else Severity.NOTE
        findings += (Finding(Code.UNUSED_COLUMNS, f"{path}: {remarks}", subject, severity=severity),)
    return RawSamples(
        columns={"x": Column.of(values)},
        labels=labels.indices,
        truth=labels.truth(),
        names=names,
        class_names=labels.class_names,
        noun=Noun.ROW,
        findings=findings,
        class_spellings=labels.spellings,
        misfit_hint=_misfit_hint(header, columns),
    )


def _fits(wanted: Wanted, length: int) -> bool:
    return find_layout((length,), wanted.pattern, Noun.ROW) is not None


def _columns_for(path: Path, header: Row, body: Sequence[Row], wanted: Wanted) -> Columns:
    fits = partial(_fits, wanted)
    named = named_columns(path, header, wanted.settings.label_columns)
    columns = choose_columns(path, header, body, fits, named)
    # A column headed y1 may as well be a reading, so it is a label only if the rows fit no other way.
    if not (named or fits(len(columns.values))) and (numbered := numbered_columns(header, wanted)):
        return choose_columns(path, header, body, fits, numbered)
    return columns


def _remarks(header: Row, columns: Columns) -> str:
    """What was done with the columns, where that is not plain from their headings."""
    remarks = []
    if columns.left_out:
        named = [f"{column_name(header, column)} ({why})" for column, why in sorted(columns.left_out.items())]
        remarks.append(f"{counted(len(named), 'column')} left out: {listed(named, _MOST_NAMED_COLUMNS)}")
        if not columns.labels:
            remarks.append(LABEL_HINT)
    rivals = [header.cell(column) for column in columns.values if is_label_heading(header.cell(column))]
    fed = [f"'{heading}'" for heading in rivals if heading.casefold() != "y"]
    if fed and columns.labels:
        remarks.append(f"{_label_remark(header, columns.labels)}, and the model is fed {listed(fed)}")
    return "; ".join(remarks)


def _misfit_hint(header: Row, columns: Columns) -> str:
    hint = _remarks(header, columns) or (_label_remark(header, columns.labels) if columns.labels else LABEL_HINT)
    if not header.cells or not columns.values:
        return hint
    names = [column_name(header, column) for column in columns.values]
    return f"the values are {listed(names, _MOST_NAMED_COLUMNS)}; {hint}"


def without_summaries(body: list[Row]) -> tuple[list[Row], list[Row]]:
    """The samples, and the rows of totals under them."""
    end = len(body)
    while end > 1:
        column, word = next((column, cell) for column, cell in enumerate(body[end - 1].cells) if cell)
        # A word that other rows have too is a value, such as a class named "average".
        is_value = any(row.cell(column) == word for row in body[: end - 1])
        if is_value or word.casefold().rstrip(":") not in _SUMMARY_WORDS:
            break
        end -= 1
    return body[:end], body[end:]


def summary_findings(path: Path, summaries: Sequence[Row]) -> tuple[Finding, ...]:
    if not summaries:
        return ()
    lines = listed(f"line {row.line}" for row in summaries)
    text = f"{path}: left out as a summary of the rows: {lines}"
    return (Finding(Code.UNUSED_SAMPLES, text, Subject.samples(str(path))),)


def _skipped_row_findings(path: Path, above_samples: Sequence[Row]) -> tuple[Finding, ...]:
    """Between the header and the first sample, a row of words gives units. One with numbers is a sample with gaps."""
    lines = listed(f"line {row.line}" for row in above_samples if _count_numbers(row))
    if not lines:
        return ()
    text = f"{path}: left out for having too few numbers: {lines}"
    return (Finding(Code.UNUSED_SAMPLES, text, Subject.samples(str(path))),)


def _label_remark(header: Row, columns: Sequence[int]) -> str:
    names = listed(column_name(header, column) for column in columns)
    return f"{names} {'is' if len(columns) == 1 else 'are'} taken for the labels"


def _header_and_body(path: Path, rows: list[Row]) -> tuple[Row, list[Row]]:
    start = _first_sample(rows)
    if start is None:
        raise DataError(f"{path}: has no rows of numbers")
    if start == 0:
        return (rows[0], rows[1:]) if len(rows) > 1 and _numbers_the_columns(rows[0]) else (NO_HEADER, rows)
    # A row of units, or samples with gaps, may lie between the headings and the numbers.
    above = rows[:start]
    with_label = [row for row in above if _has_label_heading(row)]
    of_words = [row for row in above if 2 * row.filled > rows[start].filled and not _count_numbers(row)]
    header = (with_label or of_words or above)[-1]
    # Files that were joined repeat their header.
    return header, [row for row in rows[start:] if row.cells != header.cells]


def _first_sample(rows: Sequence[Row]) -> int | None:
    """The first row that is no header, and has numbers in half the columns, or in as many as the last rows do."""
    if not rows:
        return None
    width = max(row.filled for row in rows)
    typical = median_low([count for row in rows[-_TYPICAL_ROWS:] if (count := _count_numbers(row))] or [1])
    after_header = False
    for index, row in enumerate(rows):
        numbers = _count_numbers(row)
        is_full = 2 * row.filled > width
        # Under the header, a cell that reads "target" or "y" is a value.
        is_header = _has_label_heading(row) and not after_header
        if not is_header and (2 * numbers >= width or (numbers >= typical and is_full)):
            return index
        after_header |= is_header and is_full
    return None


def _count_numbers(row: Row) -> int:
    return sum(is_number(cell) or cell.casefold() in TRUTH_VALUES for cell in row.cells)


def _has_label_heading(row: Row) -> bool:
    return any(is_label_heading(cell) for cell in row.cells)


def _numbers_the_columns(row: Row) -> bool:
    """pandas heads columns that have no names 0, 1, 2 and so on."""
    cells = list(filter(is_number, row.cells))
    return len(cells) > 2 and cells == [str(number) for number in range(len(cells))]
