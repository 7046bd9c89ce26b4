"""Progress on standard error, and results on standard output."""

import logging
import os
import sys
from typing import TYPE_CHECKING, Self

import click

from qtquant.cli.requests import Outcome, Table
from qtquant.errors import QtquantError
from qtquant.findings import Code
from qtquant.progress import Progress
from qtquant.wording import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

_log = logging.getLogger(__name__)
_GRADE_COLOURS = {"good": "green", "doubtful": "yellow", "bad": "red"}


class TerminalProgress(Progress):
    """Bars on a terminal. In a pipe or a log it is silent, so that an error is the only line there."""

    def __init__(self) -> None:
        self._bars: Bars | None = None

    def __enter__(self) -> Self:
        # The log's lines would tear the bars.
        if sys.stderr.isatty() and not _log.isEnabledFor(logging.DEBUG):
            from rich import progress
            from rich.console import Console

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
            )
            self._bars = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def begin(self, task: str) -> None:
        if self._bars:
            self.advance(1, 1)
            self._bars.add_task(printable(task), total=None)

    def advance(self, done: int, total: int) -> None:
        if self._bars and self._bars.task_ids:
            self._bars.update(self._bars.task_ids[-1], completed=done, total=total)


def show(outcome: Outcome) -> None:
    for headline in outcome.headlines:
        click.secho(printable(headline.message.text), fg=_GRADE_COLOURS.get(headline.grade), bold=True)
        for remedy in headline.message.remedies:
            click.echo(f"  {printable(remedy)}")
    for warning in outcome.warnings:
        click.echo(f"{click.style('warning:', fg='yellow')} {printable(warning.text)}", err=True)
        for remedy in warning.remedies:
            click.echo(f"  {printable(remedy)}", err=True)
    for part in outcome.parts:
        click.echo(_table_text(part) if isinstance(part, Table) else "\n".join(map(printable, part.split("\n"))))


def show_error(error: QtquantError) -> None:
    """On one line, with the options that may help."""
    finding = error.finding
    line = f"{finding.text} (--allow-code)" if finding.code is Code.UNTRUSTED_CODE else finding.text
    if finding.remedies:
        from qtquant.recipe.assignments import remedy_text

        line += "".join(f". {remedy_text(remedy.title, remedy.values)}" for remedy in finding.remedies)
    _log.debug("%s\n%s", finding.text, error.details)
    click.echo(f"qtquant: {printable(line)}", err=True)
    if os.environ.get("QTQUANT_DETAILS"):
        click.echo(error.details, err=True)


def _table_text(table: Table) -> str:
    rows = [list(map(printable, row)) for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "   ".join(
            cell.rjust(width) if at >= table.numeric_from else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
    return "\n".join(["", click.style(lines[0], bold=True), *lines[1:], ""])
