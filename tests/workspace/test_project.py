import json
import math
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from qtquant.backends.interpreter import Interpreter
from qtquant.errors import FileError
from qtquant.findings import Code
from qtquant.measure.task_score import Grade
from qtquant.passes.identifiers import PassId
from qtquant.passes.records import Training, product_of
from qtquant.progress import SILENT
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from qtquant.tasks import Metric
from qtquant.workspace.project.archive import is_project
from qtquant.workspace.project.opening import open_project
from qtquant.workspace.project.saving import save_project
from tests.command import qtquant
from tests.fuzz.mutations import mutations
from tests.nets import finding, random_batch, save, small_cnn

# Each was written by the release that brought its version, and is never made again.
VERSION_1 = Path(__file__).with_name("version_1.qtquant")
VERSION_1_THREE_RUNS = Path(__file__).with_name("version_1_three_runs.qtquant")
VERSION_2 = Path(__file__).with_name("version_2.qtquant")
VERSION_3 = Path(__file__).with_name("version_3.qtquant")
VERSION_4 = Path(__file__).with_name("version_4.qtquant")
VERSION_5 = Path(__file__).with_name("version_5.qtquant")


def _open(path):
    return open_project(path, False, progress=SILENT)


def _saved_and_opened(project, folder):
    save_project(project, folder / "again.qtquant", progress=SILENT)
    return _open(folder / "again.qtquant")


def _index(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("project.json"))


def _contents(project):
    runs = []
    for run in project.runs:
        # As text, in which NaN equals NaN.
        records = repr([(one.pass_id, one.seconds, one.notes, one.findings, one.product) for one in run.records])
        figures = run.measurement, run.original, run.layers, run.findings
        runs.append((run.id, run.name, run.recipe, run.file.content, run.model.main.nodes, figures, records))
    return project.model.version, project.data, project.recipe, project.current, runs


def test_a_project_of_version_1_opens_whole_even_without_its_model():
    project = _open(VERSION_1)
    (run,) = project.runs
    assert is_project(VERSION_1)
    assert (run.name, project.current) == ("Run 1: int4", run.id)
    assert run.recipe == project.recipe == Recipe.preset("int4")
    assert (run.measurement.bytes, run.original.bytes) == (len(run.file.content), 14576)
    assert (run.measurement.sqnr_db, len(run.measurement.answers.classes)) == (27.738091798829977, 24)
    assert [layer.name for layer in run.layers] == [node.name for node in run.model.main.nodes]
    assert run.model.main.nodes[0].origins == ("stem", "batch_norm", "relu")
    assert run.record_of(PassId.VERIFY).notes[-1].text == "The file runs on LiteRT"
    assert Interpreter(run.file.content).outputs[0]["name"] == "softmax"
    model_missing, samples_missing = project.findings
    assert "stands in for it" in model_missing.text
    assert "samples.npz is missing" in samples_missing.text


def test_version_1_keeps_its_names_warnings_outside_files_and_a_loss_that_was_nan():
    project = _open(VERSION_1_THREE_RUNS)
    pruned, trained, theirs = project.runs
    assert [run.name for run in project.runs] == ["Pruned: my pick", "Run 2: int8 (edited)", "Run 3: theirs.tflite"]
    assert len({run.id for run in project.runs}) == 3
    assert project.current == trained.id
    assert finding(pruned, Code.OTHER).layers == ("stem", "depthwise", "dense")
    assert "optimistic" in finding(pruned, Code.MEASURED_ON_CALIBRATION).text
    losses = [point["loss"] for point in product_of(trained.records, Training).curve if "loss" in point]
    assert losses
    assert all(map(math.isnan, losses))
    assert (theirs.recipe, theirs.file.size) == (None, 8624)


def test_a_project_of_version_2_opens_whole(tmp_path):
    path = Path(shutil.copy(VERSION_2, tmp_path))
    project = _open(path)
    pruned, trained, theirs = project.runs
    assert [run.name for run in project.runs] == ["My pick", "Run 3: int8 (edited)", "Run 4: theirs.tflite"]
    assert (project.current, theirs.recipe) == (trained.id, None)
    (remedy,) = finding(pruned, Code.LAYERS_SPARED).remedies
    assert remedy.values == {"compress.spare_sensitive_layers": False}
    assert pruned.measurement.device.micro_arena_bytes > pruned.measurement.peak_activation_bytes
    assert "run it again" in pruned.verdict.text
    saved = _runs_saved_again(path)
    for run in saved:
        # What version 3 added.
        assert (
            run.pop("calibration_checksums") == run["measurement"].pop("scores") == run["original"].pop("scores") == []
        )
        assert {layer.pop("output_score") for layer in run["layers"]} == {None}
        # And version 4.
        added = [run[side].pop(key) for side in ("measurement", "original") for key in ("footprint", "budgets")]
        for figures in (run["measurement"]["device"], run["original"]["device"]):
            added += [figures.pop("instructions"), figures.pop("device_ms")]
        added += [layer.pop("instructions") for layer in run["layers"]]
        assert {run.pop("untiled"), *added} == {None}
        _remove_what_version_5_added(run)
    assert saved == _lasting_runs(path)


def test_a_project_of_version_3_opens_whole():
    sound, ruined = _open(VERSION_3).runs
    assert (sound.verdict.grade, ruined.verdict.grade) == (Grade.DOUBTFUL, Grade.BAD)
    assert ruined.verdict.cause.remedies[0].values["quantize.weight_bits"] == 4
    assert (sound.measurement.task.metric, len(sound.calibration_checksums)) == (Metric.TOP1, 72)
    assert sound.measurement.task.by_class[0].original == 100
    assert max(layer.output_score for layer in ruined.layers) == 100


def test_a_project_of_version_4_opens_whole_and_is_written_as_it_was(tmp_path):
    path = Path(shutil.copy(VERSION_4, tmp_path))
    too_large, tiled = _open(path).runs
    assert too_large.verdict.cause.remedies[0].values["memory.tiles"] == tiled.recipe.memory.tiles
    assert tiled.measurement.footprint.ram <= tiled.measurement.budgets.ram < too_large.measurement.footprint.ram
    assert "which fits the Raspberry Pi Pico" in tiled.verdict.text
    assert len(tiled.file.model.main.nodes) > len(tiled.model.main.nodes) == len(too_large.model.main.nodes)
    saved = _runs_saved_again(path)
    for run in saved:
        _remove_what_version_5_added(run)
    assert saved == _lasting_runs(path)


def _remove_what_version_5_added(run):
    assert run.pop("pinned") is False
    for answers in filter(None, (run["measurement"]["answers"], run["original"]["answers"])):
        assert answers.pop("scores") is None


def test_a_project_of_version_5_opens_whole_and_is_written_as_it_was(tmp_path):
    path = Path(shutil.copy(VERSION_5, tmp_path))
    calibrated, ranged = _open(path).runs
    assert (calibrated.pinned, ranged.pinned, ranged.recipe.layers[0].range) == (False, True, (0, 0.5))
    assert len(ranged.measurement.answers.scores) == ranged.measurement.samples
    assert min(calibrated.measurement.answers.scores) == pytest.approx(94.787, abs=1e-3)
    assert _runs_saved_again(path) == _lasting_runs(path)


def _runs_saved_again(path):
    save_project(_open(path), path.with_name("again.qtquant"), progress=SILENT)
    return _lasting_runs(path.with_name("again.qtquant"))


def _lasting_runs(path):
    runs = _index(path)["runs"]
    for run in runs:
        # The float model is written anew, and a recipe gains the keys that came later.
        del run["float_model"]["member"], run["recipe"]
    return runs


@pytest.mark.parametrize(
    "sample", [VERSION_1, VERSION_1_THREE_RUNS, VERSION_2, VERSION_3, VERSION_4, VERSION_5], ids=lambda path: path.stem
)
def test_saving_loses_nothing(tmp_path, sample):
    project = _open(sample)
    assert _contents(_saved_and_opened(project, tmp_path)) == _contents(project)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_figure_that_is_no_finite_number_comes_back(tmp_path, value):
    project = _open(VERSION_1)
    (run,) = project.runs
    training = replace(run.records[0], product=Training(({"step": 0, "loss": value},)))
    run = replace(run, records=(training,), measurement=replace(run.measurement, sqnr_db=value, output_sqnr_db=[value]))
    (again,) = _saved_and_opened(replace(project, runs=(run,)), tmp_path).runs
    figures = again.records[0].product.curve[0]["loss"], again.measurement.sqnr_db, *again.measurement.output_sqnr_db
    assert list(map(repr, figures)) == [repr(value)] * 3


def test_a_model_that_changed_is_named(tmp_path):
    save(small_cnn(seed=5), tmp_path / "small.tflite")
    project = _open(Path(shutil.copy(VERSION_1, tmp_path)))
    assert "small.tflite has changed since" in finding(project, Code.FILE_CHANGED).text
    (run,) = _saved_and_opened(project, tmp_path).runs
    assert finding(run, Code.OTHER_MODEL)
    source = project.model.source
    again = Session(source, project.recipe, {Role.EVALUATION: random_batch(source.model)}).measure_again(run)
    assert again.measurement.sqnr_db is None


def test_a_run_that_is_measured_against_a_stand_in_says_so():
    project = _open(VERSION_1)
    source = project.model.source
    session = Session(source, project.recipe, {Role.EVALUATION: random_batch(source.model)})
    assert "stands in" in finding(session.measure_again(project.runs[0]), Code.FILE_MISSING).text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index | {"version": 6}, "version 6; this qtquant reads up to version 5"),
        (lambda index: index | {"runs": [None]}, "damaged"),
        (lambda index: index | {"recipe": {"target": "toaster"}}, "a recipe that this qtquant cannot read: target"),
        (lambda index: [index], "damaged"),
    ],
)
def test_an_index_that_cannot_be_read_is_refused(tmp_path, change, message):
    with zipfile.ZipFile(VERSION_1) as source, zipfile.ZipFile(tmp_path / "a", "w") as archive:
        for name in source.namelist():
            archive.writestr(
                name, json.dumps(change(_index(VERSION_1))) if name == "project.json" else source.read(name)
            )
    with pytest.raises(FileError, match=message):
        _open(tmp_path / "a")


def test_a_damaged_project_gets_a_clear_error(tmp_path):
    refused = 0
    for content in mutations(VERSION_1.read_bytes(), 150):
        (tmp_path / "a").write_bytes(content)
        try:
            _open(tmp_path / "a")
        except FileError:
            refused += 1
    assert refused > 100


def test_inspect_lists_a_projects_runs_without_its_model():
    listing = json.loads(qtquant("inspect", VERSION_1_THREE_RUNS, "--json").stdout)
    assert listing["version"] == 1
    assert [(run["name"], run["bytes"]) for run in listing["runs"]] == [
        ("Pruned: my pick", 6672),
        ("Run 2: int8 (edited)", 6064),
        ("Run 3: theirs.tflite", 8624),
    ]
    assert Recipe(**listing["runs"][0]["recipe"]) == Recipe(compress={"sparsity": 0.5})
    assert listing["runs"][2]["recipe"] is None
    assert "Pruned: my pick" in qtquant("inspect", VERSION_1_THREE_RUNS).stdout


def test_inspect_says_that_a_project_is_damaged(tmp_path):
    (tmp_path / "a.qtquant").write_bytes(VERSION_1.read_bytes()[:20])
    assert "the project is damaged" in qtquant("inspect", tmp_path / "a.qtquant", status=2).stderr
