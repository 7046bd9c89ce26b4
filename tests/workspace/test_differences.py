import numpy as np

from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.session import Role
from qtquant.workspace import jobs
from qtquant.workspace.differences import figure_differences, setting_differences
from qtquant.workspace.state import Inputs


def _causes(left, right):
    return [difference[:3] for difference in figure_differences(left, right) if not difference.is_effect]


def test_a_layers_two_rules_both_count_among_the_differences():
    left, right = (
        Recipe(layers=[{"match": "a", "weight_bits": bits, "tuned": True}, {"match": "a", "precision": "int16"}])
        for bits in (4, 2)
    )
    (difference,) = setting_differences(left, right)
    assert difference[:3] == ("a", "precision int16, weight bits 4", "precision int16, weight bits 2")


def test_runs_of_different_models_say_so(work):
    work.run()
    for seed in (1, 2):
        work.run()
        work.train(seed)
        work.reload()
    work.run()
    first, twin, second, present = work.document.runs
    assert _causes(first, twin) == []
    assert _causes(twin, second) == [("Model", "earlier", "another")]
    assert _causes(second, present) == [("Model", "earlier", "present")]


def test_runs_that_other_samples_calibrated_say_so(work, files, tmp_path):
    def run_on(samples):
        np.save(path := tmp_path / f"{len(samples)}.npy", samples)
        inputs = Inputs(work.document.opened.source, Recipe.preset("int8-fast"), {Role.CALIBRATION: path})
        return jobs.convert(inputs, None, progress=SILENT)

    samples = np.load(files.calibration)["x"]
    few, more = run_on(samples[:8]), run_on(samples[8:20])
    assert _causes(few, more) == [("Calibration samples", "8", "12 others")]
    assert _causes(few, few) == []
