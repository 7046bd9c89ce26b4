"""The verdict in the command's output, its exit status and its reports."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from tests import trained
from tests.command import qtquant
from tests.nets import save

RUIN = [word for key, value in trained.RUINOUS.items() for word in ("--set", f"{key}={str(value).lower()}")]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, case = tmp_path_factory.mktemp("job"), trained.classifier()
    for name in ("calibration", "evaluation"):
        np.savez(folder / name, **dict(zip("xy", getattr(case, name), strict=True)))
    model = save(case.model, folder / "model.tflite")
    return SimpleNamespace(model=model, data=folder / "calibration.npz", evaluation=folder / "evaluation.npz")


def test_check_passes_a_good_file_and_the_verdict_comes_first(job, tmp_path):
    options = "--data", job.data, "--eval", job.evaluation, "--report", tmp_path / "r.json", "--check"
    done = qtquant("convert", job.model, "-o", tmp_path / "out.tflite", *options)
    result = json.loads((tmp_path / "r.json").read_text("utf-8"))["result"]
    assert done.stdout.splitlines()[0] == result["verdict"]["text"]
    assert result["verdict"]["grade"] == "good"
    assert {key: result["task"][key] for key in ("kind", "metric", "result", "labelled")} == {
        "kind": "classification",
        "metric": "top1",
        "result": pytest.approx(result["top1"]),
        "labelled": True,
    }
    assert np.trace(result["confusion"]["counts"]) == round(result["top1"] * 8)


def test_check_fails_any_other_with_the_files_written_and_compare_agrees(job, tmp_path):
    out, report = tmp_path / "out.tflite", tmp_path / "r.html"
    qtquant("convert", job.model, "-o", out, "--data", job.data, "--check", status=1)
    options = "--data", job.data, "--eval", job.evaluation, "--report", report, *RUIN
    done = qtquant("convert", job.model, "-o", out, *options, "--check", status=1)
    sentence, remedy = done.stdout.splitlines()[:2]
    assert sentence.startswith("Bad: top-1 ")
    assert "--set quantize.weight_bits=4" in remedy
    page = report.read_text("utf-8")
    assert page.index(sentence.removeprefix("Bad: ")[1:]) < page.index("<table")
    compared = json.loads(qtquant("compare", job.model, out, "--data", job.evaluation, "--json").stdout)
    assert [model["verdict"]["grade"] for model in compared["models"]] == ["good", "bad"]
