"""A Keras file that is opened again comes from the cache."""

import os
import shutil
import subprocess
import sys

import pytest

from qtquant.bundled import DIGITS, SHAPES
from qtquant.data import random_samples
from qtquant.importers import cache, open_source
from qtquant.importers.base import ImportOptions
from qtquant.recipe.data import DataSettings


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QTQUANT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "imports"


@pytest.fixture
def model(tmp_path):
    return shutil.copy(DIGITS.model, tmp_path / "model.keras")


def _is_from_cache(source):
    return source.framework is None


def test_the_second_opening_needs_no_tensorflow(folder, model):
    open_source(model)
    script = "import sys, qtquant; qtquant.load(sys.argv[1]); sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, model], check=False).returncode == 0


def test_it_is_the_same_model_at_its_new_place_and_keras_still_runs_it(folder, model, tmp_path):
    first = open_source(model)
    (tmp_path / "moved").mkdir()
    second = open_source(model.rename(tmp_path / "moved" / model.name))
    assert _is_from_cache(second)
    assert second.path.parent.name == "moved"
    assert (second.file.content, second.findings, second.format) == (first.file.content, first.findings, first.format)
    samples = random_samples(second.model, DataSettings(), 2)
    assert second.original.outputs(samples)[0].shape == (2, 1, 10)
    assert not second.original.findings


def test_another_file_other_options_or_another_program_import_anew(folder, model, monkeypatch):
    digits = open_source(model)
    assert not _is_from_cache(open_source(model, ImportOptions(unroll=True)))
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_PROGRAM", "upgraded")
        assert not _is_from_cache(open_source(model))
    shutil.copy(SHAPES.model, model)
    assert open_source(model).file.content != digits.file.content


def test_a_model_that_may_run_its_own_code_is_not_kept(folder, model):
    open_source(model, ImportOptions(allow_code=True))
    assert not folder.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="a folder has no such mode there")
def test_a_folder_that_is_open_to_others_is_neither_read_nor_written(folder, model):
    open_source(model)
    folder.chmod(0o777)
    assert not _is_from_cache(open_source(model))
    open_source(model, ImportOptions(unroll=True))
    assert len(list(folder.iterdir())) == 1


def test_a_damaged_entry_is_replaced(folder, model):
    first = open_source(model)
    (entry,) = folder.iterdir()
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    again = open_source(model)
    assert not _is_from_cache(again)
    assert again.file.content == first.file.content
    assert _is_from_cache(open_source(model))


def test_a_cache_that_cannot_be_written_breaks_nothing(folder, model):
    folder.parent.write_text("a file is in the way")
    assert open_source(model).format == "Keras 3"


def test_the_entries_used_longest_ago_go_and_other_files_stay(folder, model):
    folder.mkdir(mode=0o700, parents=True)
    for name in ("old.import", "notes.txt"):
        with (folder / name).open("wb") as file:
            file.truncate(4 << 20)
        os.utime(folder / name, (1, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "MOST_BYTES", 4 << 20)
        assert not _is_from_cache(open_source(model))
    assert not (folder / "old.import").exists()
    assert (folder / "notes.txt").exists()
    assert _is_from_cache(open_source(model))
