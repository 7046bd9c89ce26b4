"""The task's score for each class."""

from collections.abc import Callable
from dataclasses import replace

from qtquant.gui import theme
from qtquant.gui.table import Column, Table
from qtquant.gui.theme import Tone
from qtquant.measure.task_score import ClassScore, TaskScore
from qtquant.workspace.sides import Side
from qtquant.workspace.standing import same_score, signed


def _column(key: str, title: str, explanation: str, value: Callable[[ClassScore], float | None]) -> Column:
    return Column(key, title, lambda entry: "–" if value(entry) is None else f"{value(entry):.1f}", value, explanation)


def _change_tone(entry: ClassScore) -> Tone:
    return Tone.BAD if round(entry.change or 0, 1) < 0 else Tone.QUIET


class ClassTable(Table):
    def __init__(self) -> None:
        super().__init__("Scores by class", widest_column=theme.lines(6))

    def show_scores(self, score: TaskScore, left: Side, right: Side) -> None:
        """The classes that lost most come first."""
        if left.run and (earlier := same_score(left.measurement, score)):
            before = {entry.name: entry.result for entry in earlier.by_class}
            score = replace(
                score, by_class=tuple(entry._replace(original=before.get(entry.name)) for entry in score.by_class)
            )
        metric = score.class_metric
        columns = [
            Column("class", "Class", lambda entry: entry.name, stretches=True),
            _column("right", metric, f"{metric} of {right.name}.", lambda entry: entry.result),
        ]
        if score.labelled or left.run:
            change = Column(
                "change",
                "Change",
                lambda entry: "–" if entry.change is None else signed(entry.change),
                lambda entry: entry.change,
                f"In points, from {left.name}.",
                tone=_change_tone,
            )
            columns.append(change)
        self.show_rows(columns, score.worst_classes_first)
