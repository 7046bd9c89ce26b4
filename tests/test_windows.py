"""What differs on Windows, as far as it can be tried anywhere."""

import os
import re
import subprocess

from qtquant.files import FileVersion
from qtquant.recipe.assignments import as_options, parse_value
from qtquant.shell import powershell_text
from tests.command import COMMAND


def test_a_command_for_powershell_keeps_text_as_text():
    words = ["qtquant", "-o", r"C:\out\a.tflite", r"C:\my $HOME\it's.keras", "a;b", "@x", "a,b", "‘q"]
    assert powershell_text(words) == (r"qtquant -o C:\out\a.tflite 'C:\my $HOME\it''s.keras' 'a;b' '@x' 'a,b' '‘‘q'")


def test_a_setting_for_powershell_needs_no_double_quotes():
    rules = [{"match": "conv 1", "precision": "float"}]
    text = powershell_text(as_options({"layers": rules}))
    assert '"' not in text
    assert parse_value(text.removeprefix("--set 'layers=").removesuffix("'").replace("''", "'")) == rules


def test_signs_that_a_code_page_lacks_are_spelt_out(files, tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp437"}
    options = "-o", tmp_path / "out.tflite", "--preset", "float", "--eval", files.evaluation
    printed = subprocess.check_output([*COMMAND, "convert", files.model, *options], env=environment).decode("cp437")
    assert re.search(r"Agreement +- ", printed)
    assert "?" not in printed


def test_a_folders_hash_does_not_depend_on_how_the_system_sorts(tmp_path):
    for name in ("B.txt", "a.txt"):
        (tmp_path / name).write_bytes(b"x")
    assert FileVersion.of(tmp_path).sha256 == "5a28a0aa4c344209d69044a5dc5ad8b70a2d8361604eb82f7fc978c0293f4b89"
