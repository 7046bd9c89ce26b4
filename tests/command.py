"""The real command, in a process of its own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "qtquant"]
# Windows allows no angle brackets there.
MARKUP_IN_A_NAME = "&lt;b&gt;" if sys.platform == "win32" else "<b>"
DOCS = Path(__file__).parents[1] / "docs"


def qtquant(*arguments, status=0, **options):
    # A pipe's encoding is otherwise the system's code page on Windows.
    options.setdefault("env", os.environ | {"PYTHONIOENCODING": "utf-8"})
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False, **options
    )
    assert done.returncode == status, done.stderr
    return done


def words_of(command):
    """As this system's shell would split what qtquant printed or copied."""
    if sys.platform != "win32":
        return shlex.split(command)
    return [plain or quoted.replace("''", "'") for quoted, plain in re.findall(r"'((?:[^']|'')*)'|(\S+)", command)]


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_examples(page, folder):
    """What the commands in a page's `sh` blocks print."""
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    assert {words[0] for words in commands} == {"qtquant"}
    return "".join(qtquant(*words[1:], cwd=folder).stdout for words in commands)
