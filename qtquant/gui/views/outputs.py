"""The scores of a model with several tasks, each named by its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from qtquant.gui import theme
from qtquant.gui.grades import GRADE_TONES
from qtquant.gui.table import Column, Table
from qtquant.gui.theme import Tone
from qtquant.gui.views.change_column import change_column
from qtquant.measure.figures import SCORES, Figure, available_figures, figure_of
from qtquant.measure.measurement import Measurement
from qtquant.measure.task_score import TaskScore
from qtquant.workspace.sides import Side
from qtquant.workspace.standing import points_text, same_score, score_title

_MOST_ROWS_IN_SIGHT = 3


def at_outputs(title: str, outputs: Sequence[str]) -> str:
    """Such as "Top-1 at age". The score of a model's only task names no outputs."""
    return f"{title} at {', '.join(outputs)}" if outputs else title


def score_figure(score: TaskScore) -> Figure | None:
    """The figure that holds this score and no other task's."""
    figure = figure_of(score)
    return _figure_at(figure, score.outputs) if figure and score.outputs else figure


def score_figures(measurements: Sequence[Measurement]) -> list[Figure]:
    """One for each score that any of them has."""
    with_one_task = [measurement for measurement in measurements if len(measurement.scores) <= 1]
    figures = available_figures(SCORES, with_one_task)
    for measurement in measurements:
        figures += filter(None, map(score_figure, measurement.scores))
    return list(dict.fromkeys(figures))


# Tables and lists know a figure by its identity, so each is made only once.
@cache
def _figure_at(figure: Figure, outputs: tuple[str, ...]) -> Figure:
    def of(measurement: Measurement) -> float | None:
        for score in measurement.scores:
            if score.outputs == outputs and figure_of(score) is figure:
                return score.figures.get(score.metric)
        return None

    return replace(figure, title=at_outputs(figure.title, outputs), of=of)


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
