import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from qtquant.backends.interpreter import Interpreter
from qtquant.errors import FileError
from qtquant.progress import SILENT
from qtquant.workspace.project import is_project, open_project, save_project
from tests.formats.test_damage import mutations
from tests.nets import save, small_cnn

VERSION_1 = Path(__file__).with_name("version_1.qtquant")


def _open(path):
    return open_project(path, False, progress=SILENT)


def test_a_project_of_version_1_opens_whole_even_without_its_model(tmp_path):
    project = _open(VERSION_1)
    (run,) = project.runs
    assert is_project(VERSION_1)
    assert (run.name, project.current, run.recipe, project.recipe.quantize.weight_bits) == (
        "Run 1: int4",
        0,
        project.recipe,
        4,
    )
    assert (run.measurement.bytes, run.measurement.samples, len(run.measurement.answers.classes)) == (
        len(run.content),
        24,
        24,
    )
    assert [layer.name for layer in run.layers] == [node.name for node in run.model.main.nodes]
    assert run.model.main.nodes[0].origins == ("stem", "batch_norm", "relu")
    assert run.steps[-1].notes[-1].text == "The file runs on LiteRT"
    assert Interpreter(run.content).outputs[0]["name"] == "softmax"
    assert ["stands in for it" in project.warnings[0], "samples.npz is missing" in project.warnings[1]] == [True, True]
    save_project(project, tmp_path / "again.qtquant", progress=SILENT)
    again = _open(tmp_path / "again.qtquant")
    assert (again.source.reference, again.runs[0].content, again.runs[0].layers) == (
        project.source.reference,
        run.content,
        run.layers,
    )


def test_a_model_that_changed_is_named(tmp_path):
    save(small_cnn(seed=5), tmp_path / "small.tflite")
    assert "small.tflite has changed since" in _open(Path(shutil.copy(VERSION_1, tmp_path))).warnings[0]


def _rewritten(path, change):
    with zipfile.ZipFile(VERSION_1) as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, change(source.read(name)) if name == "project.json" else source.read(name))
    return path


def test_a_later_version_is_refused(tmp_path):
    with pytest.raises(FileError, match="version 2; this qtquant reads version 1"):
        _open(_rewritten(tmp_path / "a", lambda text: json.dumps(json.loads(text) | {"version": 2})))


def test_a_damaged_project_gets_a_clear_error(tmp_path):
    refused = 0
    for content in mutations(VERSION_1.read_bytes(), 150):
        (tmp_path / "a").write_bytes(content)
        try:
            _open(tmp_path / "a")
        except FileError:
            refused += 1
    assert refused > 100


def test_the_window_imports_no_tensorflow():
    script = "import sys, qtquant.gui.workbench; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
