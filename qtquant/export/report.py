"""A run as one self-contained HTML page, and its layers as CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, fields
from typing import Any

from qtquant.bundled import template
from qtquant.export.schema import LayerEntry
from qtquant.measure.confusion import Confusion
from qtquant.measure.figures import (
    ACCUMULATED,
    LAYER_BYTES,
    LAYER_FIGURES,
    MODEL_FIGURES,
    OWN_SQNR,
    Figure,
    available_figures,
)
from qtquant.measure.layers import LayerFigures
from qtquant.measure.output_figures import figures_by_output
from qtquant.measure.run import Run
from qtquant.measure.verdict import score_text
from qtquant.passes.records import NoteKind
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import remedy_text
from qtquant.tasks import Metric
from qtquant.version import __version__

_MOST_CONFUSED_CLASSES = 20


def html_report(source_name: str, run: Run) -> str:
    recipe = run.recipe or Recipe()
    answers = run.measurement.answers
    # The answers are those of the first classifier.
    classifiers = [score for score in run.measurement.scores if score.metric is Metric.TOP1]
    charted = [figure for figure in (LAYER_BYTES, OWN_SQNR, ACCUMULATED) if _top_of(run.layers, figure) > 0]
    return template("report.html").render(
        source=source_name,
        version=__version__,
        run=run,
        model_figures=figures_by_output(MODEL_FIGURES, [run.original, run.measurement]),
        layer_figures=available_figures(LAYER_FIGURES, run.layers),
        charts=[_chart(run.layers, figure) for figure in charted],
        remedy_text=lambda remedy: remedy_text(remedy.title, recipe.remedy_values(remedy)),
        confusion=Confusion.of(answers, _MOST_CONFUSED_CLASSES) if answers and answers.classes else None,
        confused_outputs=classifiers[0].outputs if classifiers else (),
        score_text=score_text,
        CHANGED=NoteKind.CHANGED,
    )


def _top_of(layers: Sequence[LayerFigures], figure: Figure) -> float:
    """Where its chart's axis ends. 0 if the layers are all exact, or were not measured."""
    return max(figure.scale_values(layers), default=0)


def _chart(layers: Sequence[LayerFigures], figure: Figure) -> dict[str, Any]:
    """Heights run from 0 to 1. Exact layers reach the top without setting the scale."""
    top = _top_of(layers, figure)
    bars = [
        {"height": min(max(figure.of(layer) / top, 0), 1), "label": f"{layer.name}: {figure.text(layer)}"}
        for layer in layers
        if figure.of(layer) is not None
    ]
    return {"title": f"{figure.title}: {figure.explanation}", "top": figure.unit.text(top), "bars": bars}


def layers_csv(run: Run) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(LayerEntry))
    writer.writerows(map(_as_text, astuple(LayerEntry.of(layer))) for layer in run.layers)
    return text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would take a cell that starts like this for a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
