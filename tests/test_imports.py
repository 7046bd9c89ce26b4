"""What import-linter cannot hold."""

import graphlib
import subprocess
import sys

import grimp
import pytest


def test_no_modules_import_each_other_in_a_circle_even_through_a_package():
    graph = grimp.build_graph("qtquant", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 200


@pytest.mark.parametrize(
    ("module", "spared"),
    [("gui.workbench", "tensorflow"), ("cli", "numpy"), ("gui.application", "numpy"), ("api", "PySide6")],
)
def test_a_part_starts_without_what_is_slow_to_import(module, spared):
    script = f"import sys, qtquant.{module}; sys.exit('{spared}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
