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
from qtquant.findings import Code
from qtquant.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def _blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in ("sh", "python") if _blocks(page, language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_examples_run(tmp_path, page, language):
    shutil.copytree(DIGITS.model.parent, tmp_path, dirs_exist_ok=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
    done = subprocess.run(
        [*command, "\n".join(_blocks(page, language))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


def test_the_example_recipe_is_valid_and_the_reference_is_current():
    page = ROOT / "docs" / "recipes.md"
    assert Recipe.from_toml(*_blocks(page, "toml")).layers[0].weight_bits == 8
    assert runpy.run_path(str(ROOT / "scripts" / "recipe_reference.py"))["page"]() == page.read_text("utf-8"), (
        "run make docs"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_code_is_explained():
    page = (ROOT / "docs" / "findings.md").read_text("utf-8").partition("\n## ")[2]
    cells = " ".join(re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE))
    assert set(re.findall("`(.*?)`", cells)) == {code.value for code in Code}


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
