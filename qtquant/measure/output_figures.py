"""The scores of a model with several tasks, as a figure for each that is named by its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from qtquant.measure.figures import SCORES, Figure, available_figures, figure_of
from qtquant.measure.measurement import Measurement
from qtquant.measure.task_score import TaskScore


def figures_by_output(figures: Sequence[Figure], measurements: Sequence[Measurement]) -> list[Figure]:
    """Those that any of the measurements has a value for. In the place of `SCORES` stands each task's own."""
    first_score = figures.index(SCORES[0])
    after = [figure for figure in figures[first_score:] if figure not in SCORES]
    return available_figures([*figures[:first_score], *score_figures(measurements), *after], measurements)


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
