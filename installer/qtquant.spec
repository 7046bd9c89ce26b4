# PyInstaller's recipe. `build.py` runs it.
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

root = Path(SPECPATH).parent
sys.path.insert(0, str(root))
from qtquant.version import __version__

datas = [(root / "resources", "qtquant/resources"), (root / "LICENSE", "."), *copy_metadata("fast_sugiyama")]
binaries, hidden = [], ["ai_edge_litert.interpreter"]
# Jobs, layers and optional runtimes are found by name as the program runs, which analysis cannot see.
for package in filter(find_spec, ("qtquant", "tf_keras", "tensorflow_model_optimization", "ethosu", "fast_sugiyama")):
    hidden += collect_submodules(package, lambda name: "test" not in name and "benchmark" not in name)
if find_spec("tflite_micro"):
    hidden.append("tflite_micro.python.tflite_micro.runtime")
if find_spec("ethosu"):
    datas += collect_data_files("ethosu") + copy_metadata("ethos-u-vela")
binaries += collect_dynamic_libs("ai_edge_litert", search_patterns=["*.dll", "*.dylib", "libpywrap*.so"])

analysis = Analysis(
    [root / "installer" / "launch.py"],
    pathex=[root],
    binaries=binaries,
    datas=datas,
    hiddenimports=hidden,
    excludes=["tkinter", "matplotlib", "pandas", "sklearn", "torch", "jax", "IPython", "pytest", "hypothesis", "mypy"],
)
# TensorFlow's headers and sources are a third of its size, and nothing reads them.
analysis.datas = [entry for entry in analysis.datas if not Path(entry[0]).as_posix().startswith("tensorflow/include/")]
code = PYZ(analysis.pure)


def program(name, *, console):
    return EXE(code, analysis.scripts, exclude_binaries=True, name=name, console=console)


# On macOS a console program would have no menu and no place in the Dock, and the other kind prints all the same.
programs = [program("qtquant", console=sys.platform != "darwin")]
if sys.platform == "win32":
    programs.append(program("qtquant-window", console=False))
folder = COLLECT(*programs, analysis.binaries, analysis.datas, name="qtquant")
if sys.platform == "darwin":
    BUNDLE(folder, name="qtquant.app", bundle_identifier="org.qtquant.qtquant", version=__version__)
