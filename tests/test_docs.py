"""The manual's commands and snippets run, and what it quotes exists."""

import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qtquant.bundled import DIGITS
from qtquant.recipe import Recipe
from tests.command import code_blocks, run_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def _with_blocks(language):
    pages = [page for page in PAGES if code_blocks(page, language) and page.parent.name != "walkthroughs"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@_with_blocks("sh")
def test_the_commands_run(tmp_path, page):
    shutil.copytree(DIGITS.model.parent, tmp_path, dirs_exist_ok=True)
    assert run_examples(page, tmp_path)


@_with_blocks("python")
def test_the_snippets_run(tmp_path, page):
    shutil.copytree(DIGITS.model.parent, tmp_path, dirs_exist_ok=True)
    command = [sys.executable, "-c", "\n".join(code_blocks(page, "python"))]
    # They print a verdict, and on Windows a pipe's code page has no minus sign.
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def test_the_example_recipe_is_valid():
    assert Recipe.from_toml(*code_blocks(ROOT / "docs" / "recipes.md", "toml")).layers[0].weight_bits == 8


def test_the_generated_lists_are_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]()
    assert [page.name for page, text in pages.items() if text != page.read_text("utf-8")] == [], "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_architecture_names_only_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", page)
    assert len(paths) > 20
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "qtquant" / path).exists())] == []


def test_every_message_in_the_troubleshooting_page_exists():
    trees = [ast.parse(path.read_text("utf-8")) for path in (ROOT / "qtquant").rglob("*.py")]
    strings = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs" / "troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    assert len(cells) > 40
    assert [words for cell in cells for words in re.findall("`(.*?)`", cell) if words not in strings] == []
