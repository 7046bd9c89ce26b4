"""Installs qtquant in each documented way, into empty environments, and converts three kinds of model with each.

With the path of a command, such as the standalone application's, it tries that instead.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from qtquant.bundled import DIGITS

ROOT = Path(__file__).parents[1]
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
ONNX_MODEL = """<ir_version: 9, opset_import: ["" : 20]>
small (float[1, 4] x) => (float[1, 2] y) <float[4, 2] w = {1, -2, 3, 0.5, -1, 2, 0.25, 1}> {
    product = MatMul(x, w)
    y = Relu(product)
}"""


def run(*command: object, **options) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options)


def installations(scratch: Path) -> Iterator[tuple[str, Path]]:
    """Each with its command. One is removed before the next is made, since each takes over 2 GB."""
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, ROOT)
    sources = {"the wheel": next(scratch.glob("qtquant-*.whl")), "a git URL": f"git+{ROOT.as_uri()}"}
    home = scratch / "installed"
    for title, source in sources.items():
        run(sys.executable, "-m", "venv", home)
        run(home / SCRIPTS / "python", "-m", "pip", "install", source)
        yield f"pip, from {title}", home / SCRIPTS / "qtquant"
        shutil.rmtree(home)

        folders = {"UV_TOOL_DIR": str(home / "tools"), "UV_TOOL_BIN_DIR": str(home / "commands")}
        run(sys.executable, "-m", "uv", "tool", "install", "-q", "-p", sys.executable, source, env=os.environ | folders)
        yield f"uv tool, from {title}", home / "commands" / "qtquant"
        shutil.rmtree(home)


def convert_each_kind(command: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(DIGITS.model, folder / "model.keras")
        shutil.copy(DIGITS.calibration, folder / "digits.npz")
        onnx.save(onnx.parser.parse_model(ONNX_MODEL), folder / "model.onnx")
        np.save(folder / "rows.npy", np.random.default_rng(0).standard_normal((100, 4), np.float32))
        conversions = {
            "float.tflite": ("model.keras", "--preset", "float"),
            "keras.tflite": ("model.keras", "--data", "digits.npz"),
            "onnx.tflite": ("model.onnx", "--data", "rows.npy"),
            "tflite.tflite": ("float.tflite", "--data", "digits.npz", "--report", "report.html"),
        }
        for result, arguments in conversions.items():
            run(command, "convert", *arguments, "-o", result, cwd=folder, env=os.environ | {"QTQUANT_CACHE": "off"})
            if (folder / result).read_bytes()[4:8] != b"TFL3":
                sys.exit(f"{command} wrote no model from {arguments[0]}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        given = [(path, Path(path).absolute()) for path in sys.argv[1:]]
        for title, command in given or installations(Path(scratch)):
            convert_each_kind(command)
            print(f"{title}: converts Keras, ONNX and .tflite", flush=True)


if __name__ == "__main__":
    main()
