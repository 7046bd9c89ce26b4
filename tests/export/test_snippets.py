"""The Python snippet, run as its user would."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qtquant.backends import micro
from qtquant.backends.choice import litert_runner_for
from qtquant.export.snippets import Language, snippet
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import DType
from qtquant.measure.outputs import inputs_for_model
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.session import Role
from qtquant.tasks.usage import Usage
from tests.command import qtquant
from tests.export.cases import CLASSES, colour_classifier, exported, one_more_class_than_folders, save_class_folders
from tests.nets import Net, open_sized, random_batch, save, small_cnn
from tests.tasks.test_heads import HEADS, OBJECTS, SIZE, guesses_for


def _functions(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    return runpy.run_path(str(path))


@pytest.mark.parametrize(
    "values",
    [
        {"data.preprocessing": "imagenet", "data.resize": "crop", "data.crop_fraction": 0.875},
        {"data.preprocessing": "unit", "data.resize": "letterbox-centre", "quantize.io_type": "uint8"},
        {"data.preprocessing": "unit", "data.resize": "letterbox", "quantize.activation_bits": 16},
        {"data.std": 255, "data.bgr": True, "data.crop_fraction": 0.8, "target": "android"},
    ],
)
def test_it_loads_and_feeds_an_image_as_calibration_did(tmp_path, monkeypatch, values):
    images = save_class_folders(tmp_path / "images", size=(30, 40))
    model, paths = colour_classifier(bgr="data.bgr" in values), [tmp_path / "it's.tflite", tmp_path / "call.py"]
    session, run, _ = exported(model, tmp_path / "images", paths, values)
    functions, samples = _functions(paths[1], monkeypatch), session.samples(Role.CALIBRATION)
    fed = samples.read(np.array([samples.source_names.index(f"{CLASSES[1]}/0.png")]))["x"]
    (expected,) = litert_runner_for(run.file).run(inputs_for_model(run.file.model, model, {"x": fed}))
    np.testing.assert_allclose(functions["run"](functions["load"](images[1]))[0], expected[0], atol=1e-6)
    done = subprocess.run([sys.executable, "-X", "utf8", "call.py", images[1]], capture_output=True, check=True)
    assert done.stdout.decode().strip() == CLASSES[1]


def test_a_class_without_a_name_goes_by_its_number(tmp_path, monkeypatch, capsys):
    images = save_class_folders(tmp_path / "images")
    paths = [tmp_path / "model.tflite", tmp_path / "call.py"]
    exported(one_more_class_than_folders(), tmp_path / "images", paths, {"data.preprocessing": "unit"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["call.py", str(images[0])])
    assert runpy.run_path("call.py", run_name="__main__")["CLASSES"] == list(CLASSES)
    assert capsys.readouterr().out == "3\n"


def test_it_takes_ids_beside_real_values(tmp_path, monkeypatch):
    net = Net()
    rows = net.op("GATHER", net.random(9, 4), net.input(1, 3, name="ids", dtype=DType.INT32), axis=0)
    model = net.model(net.dense(net.op("ADD", rows, net.input(1, 3, 4)), 5))
    batch = random_batch(model) | {"ids": np.random.default_rng(0).integers(9, size=(32, 1, 3), dtype=np.int32)}
    _, run, _ = exported(model, batch, [tmp_path / "model.lite", tmp_path / "call.py"], {})
    (expected,) = litert_runner_for(run.file).run([batch["ids"][:1], batch["x"][:1]])
    actual = _functions(tmp_path / "call.py", monkeypatch)["run"](batch["ids"][0], batch["x"][0])
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-6)


@pytest.mark.skipif(not micro.is_installed(), reason="tflite-micro is not installed")
def test_lookup_tables_are_run_on_micro(tmp_path, monkeypatch):
    model, values = small_cnn(), {"target": "micro", "compress.lookup_tables": True, "compress.clusters": 4}
    batch = random_batch(model)
    _, run, _ = exported(model, batch, [tmp_path / "model.tflite", tmp_path / "call.py"], values)
    (expected,) = micro.MicroRunner(run.file).run([batch["x"][:1]])
    np.testing.assert_allclose(_functions(tmp_path / "call.py", monkeypatch)["run"](batch["x"][0])[0], expected[0])


def test_the_export_command_writes_one_for_a_file_of_open_sizes(tmp_path, monkeypatch):
    source = save(open_sized(), tmp_path / "source.tflite")
    qtquant("export", source, "-o", tmp_path / "copy.tflite", "--snippet", tmp_path / "call.py")
    (small,), (large,) = (
        _functions(tmp_path / "call.py", monkeypatch)["run"](np.ones((side, 9, 3))) for side in (6, 12)
    )
    assert large.size > small.size


def snippet_for_head(head, language):
    """With the head's outputs. The model only hands them through."""
    outputs = [np.asarray(values, np.float32)[None] for values in head()[1]]
    ((task, _),), _ = guesses_for(outputs)
    net = Net()
    model = net.model(*(net.op("ADD", net.input(*values.shape), 0.0) for values in outputs))
    file = TfliteFile.write(model)
    return (
        file,
        snippet(file, Recipe().profile, Usage.of(model, DataSettings(), task=task), language, Path("model.tflite")),
        outputs,
    )


def assert_are_the_objects(found):
    found = sorted(found, key=lambda box: box[0])
    assert [box[0] for box in found] == [label for label, _, _ in OBJECTS]
    expected = [[*(centre - size / 2), *(centre + size / 2)] for _, centre, size in OBJECTS]
    np.testing.assert_allclose([box[2] for box in found] * np.tile(SIZE, 2), expected, atol=0.01)


@pytest.mark.parametrize("head", HEADS)
def test_it_decodes_each_head(tmp_path, monkeypatch, head):
    file, code, outputs = snippet_for_head(head, Language.PYTHON)
    (tmp_path / "model.tflite").write_bytes(file.content)
    (tmp_path / "call.py").write_text(code)
    functions = _functions(tmp_path / "call.py", monkeypatch)
    assert_are_the_objects(functions["detect"](functions["run"](*outputs), least_score=0.5))
