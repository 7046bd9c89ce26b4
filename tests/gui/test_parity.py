"""The API, the command and the window, on one recipe."""

import json
from dataclasses import asdict

import pytest

import qtquant
from qtquant.bundled import DIGITS
from tests import command

RECIPE = qtquant.Recipe(quantize={"weight_bits": 4}, compress={"sparsity": 0.4}, data={"max_samples": 12})


def _comparable(figures, findings):
    """As JSON has them, and without the one figure that is a time."""
    return json.loads(json.dumps([figures | {"latency_ms": None}, findings]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["tflite", "keras"])
def test_they_give_the_same_bytes_figures_and_findings(user, files, tmp_path, kind):
    case = files if kind == "tflite" else DIGITS
    model, calibration, evaluation = case.model, case.calibration, case.evaluation
    RECIPE.save(tmp_path / "recipe.toml")

    result = qtquant.convert(model, RECIPE, calibration, evaluation=evaluation)
    expected = _comparable(asdict(result.figures), [asdict(finding) for finding in result.findings])
    assert {"layers_spared", "few_samples"} <= {finding.code for finding in result.findings}
    assert result.figures.sqnr_db > 5

    words = ["-o", "command.tflite", "--report", "command.json", "--recipe", "recipe.toml"]
    command.qtquant("convert", model, "--data", calibration, "--eval", evaluation, *words, cwd=tmp_path)

    user.open(model, calibration, evaluation)
    user.drop(tmp_path / "recipe.toml")
    user.wait()
    user.run()
    for name in ("window.tflite", "window.json"):
        user.export(tmp_path / name)
        user.wait()

    reports = [json.loads((tmp_path / f"{front}.json").read_text("utf-8")) for front in ("command", "window")]
    assert [(tmp_path / f"{front}.tflite").read_bytes() for front in ("command", "window")] == [result.content] * 2
    assert [_comparable(report["result"], report["findings"]) for report in reports] == [expected] * 2
    # The window ranks the layers of a small model without being asked.
    unranked = [
        [layer | {"output_sqnr_db": None, "output_score": None} for layer in report["layers"]] for report in reports
    ]
    assert unranked[0] == unranked[1]
    assert _comparable(reports[0]["original"], []) == _comparable(reports[1]["original"], [])
