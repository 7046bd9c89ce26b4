"""Samples and figures for a source whose height and width are open."""

import json

import numpy as np
import pytest

from qtquant.errors import DataError
from qtquant.gui.views.inspector_pages import model_page
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.command import qtquant
from tests.nets import open_sized, save, save_images

SOURCE = Source(open_sized())
# An 8×8 image of three floats a pixel, and four from the convolution.
PEAK = 8 * 8 * (3 + 4) * 4
IMAGES = np.random.default_rng(0).normal(size=(16, 8, 8, 3))


@pytest.mark.parametrize("detail", [Detail.FILE, Detail.FIGURES])
@pytest.mark.parametrize(
    ("shapes", "data", "peak"), [({}, {Role.CALIBRATION: IMAGES}, PEAK), ({"x": [8, 8, 3]}, {}, PEAK), ({}, {}, None)]
)
def test_the_peak_is_at_the_shapes_in_use_or_absent(detail, shapes, data, peak):
    run = Session(SOURCE, Recipe.preset("float").with_values({"data.shapes": shapes}), data).convert(detail)
    assert run.original.peak_activation_bytes == run.measurement.peak_activation_bytes == peak


def test_compare_takes_each_peak_at_the_samples_shapes():
    comparison = Session(SOURCE, data={Role.EVALUATION: IMAGES}).compare([SOURCE])
    assert [measurement.peak_activation_bytes for measurement in comparison.measurements] == [PEAK, PEAK]


def test_inspect_says_that_sizes_are_open_and_takes_them(tmp_path):
    path = save(SOURCE.model, tmp_path / "a.tflite")
    done = qtquant("inspect", path)
    assert "MACs" not in done.stdout
    assert "depend on the open sizes of 'x'" in done.stderr
    summary = json.loads(qtquant("inspect", path, "--json", "--set", "data.shapes.x=[8,8,3]").stdout)
    assert (summary["peak_activation_bytes"], summary["macs"], summary["open_sizes"]) == (PEAK, 8 * 8 * 4 * 27, False)


def test_the_inspector_says_that_sizes_are_open(qapp):
    assert "depend on the open sizes" in model_page(SOURCE)


def test_images_of_another_size_are_read_at_the_results(tmp_path):
    large = save_images(tmp_path / "large", side=12)
    run = Session(
        SOURCE, data={Role.CALIBRATION: save_images(tmp_path / "small", side=8), Role.EVALUATION: large}
    ).convert()
    assert (run.original.peak_activation_bytes, run.measurement.samples) == (PEAK, 24)
    comparison = Session(SOURCE, data={Role.EVALUATION: large}).compare([Source.of_bytes(run.file.content)])
    assert comparison.measurements[1].sqnr_db == run.measurement.sqnr_db > 25


def test_arrays_of_another_size_name_both_files(tmp_path):
    np.save(tmp_path / "small.npy", IMAGES[:, :4])
    np.save(tmp_path / "large.npy", IMAGES)
    session = Session(SOURCE, data={Role.CALIBRATION: tmp_path / "small.npy", Role.EVALUATION: tmp_path / "large.npy"})
    with pytest.raises(DataError, match=r"large\.npy: each sample is 8×8×3, .* 1×4×8×3; .* from .*small\.npy"):
        session.convert()
