"""A run as JSON, as one self-contained HTML page, and its layers as CSV."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from qtquant import __version__
from qtquant.bundled import template
from qtquant.measure.figures import LAYER_FIGURES, MODEL_FIGURES, Figure, measured
from qtquant.measure.layers import LayerFigures
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.passes.base import NoteKind

FORMAT_VERSION = 1


def measurement_fields(measurement: Measurement) -> dict[str, Any]:
    return {
        field.name: getattr(measurement, field.name)
        for field in fields(measurement)
        if field.name not in ("answers", "samples_id")
    }


def json_report(source_name: str, original: Measurement, run: Run) -> str:
    report = {
        "version": FORMAT_VERSION,
        "qtquant": __version__,
        "model": source_name,
        "recipe": run.recipe.to_dict() if run.recipe else None,
        "original": measurement_fields(original),
        "result": measurement_fields(run.measurement),
        "warnings": [*(note.text for note in run.warnings), *run.caveats],
        "passes": [
            {"name": step.name, "seconds": step.seconds, "notes": list(map(asdict, step.notes))} for step in run.steps
        ],
        "layers": list(map(asdict, run.layers)),
    }
    return json.dumps(report, indent=2, allow_nan=False) + "\n"


def _bars(layers: Sequence[LayerFigures], figure: Figure) -> dict[str, Any]:
    """Heights run from 0 to 1. Exact layers reach the top without setting the scale."""
    shown = [layer for layer in layers if figure.of(layer) is not None]
    top = (
        max((value for value in map(figure.of, shown) if not figure.key.endswith("_db") or value < 150), default=0) or 1
    )
    bars = [
        {"height": min(max(figure.of(layer) / top, 0), 1), "label": f"{layer.name}: {figure.text(layer)}"}
        for layer in shown
    ]
    return {"title": f"{figure.title}: {figure.explanation}", "top": figure.write(top), "bars": bars}


def html_report(source_name: str, original: Measurement, run: Run) -> str:
    layer_figures = measured(LAYER_FIGURES, run.layers)
    return template("report.html").render(
        source=source_name,
        version=__version__,
        original=original,
        run=run,
        model_figures=measured(MODEL_FIGURES, [original, run.measurement]),
        layer_figures=layer_figures,
        charts=[
            _bars(run.layers, figure)
            for figure in layer_figures
            if figure.key in ("bytes", "own_sqnr_db", "accumulated_sqnr_db")
        ],
        CHANGED=NoteKind.CHANGED,
    )


def _as_text(value: object) -> object:
    """A spreadsheet would take a cell that starts like this for a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def layers_csv(run: Run) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(LayerFigures))
    writer.writerows(map(_as_text, asdict(layer).values()) for layer in run.layers)
    return text.getvalue()
