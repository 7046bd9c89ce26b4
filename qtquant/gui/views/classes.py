"""The task's score for each class."""

from dataclasses import replace

from qtquant.gui import theme
from qtquant.gui.table import Column, Table
from qtquant.gui.views.change_column import change_column
from qtquant.measure.task_score import ClassScore, TaskScore
from qtquant.workspace.sides import Side
from qtquant.workspace.standing import same_score


def _result_text(entry: ClassScore) -> str:
    return "–" if entry.result is None else f"{entry.result:.1f}"


class ClassTable(Table):
    def __init__(self) -> None:
        super().__init__("Scores by class", widest_column=theme.lines(6))

    def show_scores(self, score: TaskScore, left: Side, right: Side) -> None:
        """The classes that lost most come first."""
        if left.run and (earlier := same_score(left.measurement, score)):
            before = {entry.name: entry.result for entry in earlier.by_class}
            by_class = tuple(entry._replace(original=before.get(entry.name)) for entry in score.by_class)
            score = replace(score, by_class=by_class)
        metric = score.class_metric
        columns = [
            Column("class", "Class", lambda entry: entry.name, stretches=True),
            Column("right", metric, _result_text, lambda entry: entry.result, f"{metric} of {right.name}."),
        ]
        if score.labelled or left.run:
            columns.append(change_column(lambda entry: entry.change, f"In points, from {left.name}."))
        self.show_rows(columns, score.worst_classes_first)
