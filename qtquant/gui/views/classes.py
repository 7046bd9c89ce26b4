"""The task's score for each class."""

from collections.abc import Callable

from qtquant.gui.table import Column, Table
from qtquant.measure.task_score import ClassScore, TaskScore


def _column(title: str, value: Callable[[ClassScore], float | None], sign: str = "") -> Column:
    def text(entry: ClassScore) -> str:
        points = value(entry)
        return "–" if points is None else f"{points:{sign if round(points, 1) else ''}z.1f}".replace("-", "−")

    return Column(title, title, text, value)


class ClassTable(Table):
    def __init__(self) -> None:
        super().__init__("Scores by class", widest_column=180)

    def show_score(self, score: TaskScore) -> None:
        """The classes that lost most come first."""
        columns = [Column("class", "Class", lambda entry: entry.name)]
        name = score.class_metric
        if score.labelled:
            columns.append(_column(f"Original {name}", lambda entry: entry.original))
        columns.append(_column(f"Result {name}", lambda entry: entry.result))
        if score.labelled:
            columns.append(_column("Change", lambda entry: entry.change, sign="+"))
        self.show_rows(columns, score.worst_classes_first)
