"""The table of a model's scores, where it has several tasks."""

from qtquant.gui import theme
from qtquant.gui.grades import GRADE_TONES
from qtquant.gui.table import Column, Table
from qtquant.gui.theme import Tone
from qtquant.gui.views.change_column import change_column
from qtquant.measure.task_score import TaskScore
from qtquant.workspace.sides import Side
from qtquant.workspace.standing import points_text, same_score, score_title

_MOST_ROWS_IN_SIGHT = 3


class OutputTable(Table):
    def __init__(self) -> None:
        super().__init__("Scores by output", widest_column=theme.lines(16))

    def show_sides(self, left: Side, right: Side) -> None:
        def change(score: TaskScore) -> float | None:
            earlier = same_score(left.measurement, score)
            if earlier is None or earlier.result is None or score.result is None:
                return None
            return score.result - earlier.result

        columns = [
            Column("output", "Output", lambda score: ", ".join(score.outputs), bold=lambda score: True),
            Column("metric", "Score", score_title),
            Column("result", "Result", lambda score: points_text(score, score.result), lambda score: score.result),
            change_column(change, f"From {left.name}."),
            Column(
                "margin",
                "Margin",
                lambda score: f"± {score.margin:.1f}",
                lambda score: score.margin,
                "Half the 95% interval of the difference from the original.",
                tone=lambda score: Tone.QUIET,
            ),
            Column(
                "grade",
                "Grade",
                lambda score: score.grade.value,
                explanation="The worst grade decides the verdict.",
                tone=lambda score: GRADE_TONES[score.grade],
                stretches=True,
            ),
        ]
        self.show_rows(columns, right.measurement.scores)
        rows_in_sight = min(len(self.rows), _MOST_ROWS_IN_SIGHT)
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + rows_in_sight * self.rowHeight(0))
