"""Prints the tables of `docs/benchmarks.md`."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.models import long_model
from benchmarks.processes import cost_of, interleaved
from benchmarks.tables import QTQUANT, heading, latencies, line, output_of
from benchmarks.transformers import large_transformer, transformers

# For each preset, the peer that its time is held against.
RIVALS = {"int8-fast": "aeq-w8a8", "int8": "tflite-int8", "int4": "tflite-int8"}
EMPTY_WINDOW = "from PySide6.QtWidgets import *; import pyqtgraph; a = QApplication([]);"
EMPTY_WINDOW += "w = pyqtgraph.PlotWidget(); w.show(); a.processEvents()"
PARTS = ("conversions", "transformers", "large", "onnx", "growth", "window", "long_use")
STALL_CASES = ("yolox", "resnet18")
ONNX_CASE = "yolox"
ONNX_RUN = "import sys, numpy, onnxruntime; s = onnxruntime.InferenceSession(sys.argv[1]);"
ONNX_RUN += "s.run(None, {x.name: numpy.zeros(x.shape, 'f4') for x in s.get_inputs()})"


def conversions(tools: Path, cases: dict[str, list[str]], folder: Path, rounds: int) -> None:
    heading("Model", "Tool", "Time", "Against its peer", "Memory", "Bytes", "SQNR", "Top-1", "Latency")
    for case, (model, calibration, _) in cases.items():
        files = {name: folder / f"{name}.tflite" for name in (*dict.fromkeys(RIVALS.values()), *RIVALS)}
        commands = {
            name: [*QTQUANT, "convert", model, "-o", file, "--preset", name, "--data", calibration]
            if name in RIVALS
            else [sys.executable, "-B", tools / "peers.py", case, name, file]
            for name, file in files.items()
        }
        costs, speeds = interleaved(commands, rounds), latencies(files)
        scores = map(
            json.loads, output_of(sys.executable, "-B", tools / "judge.py", case, *files.values()).splitlines()
        )
        for (name, cost), score in zip(costs.items(), scores, strict=True):
            ratio = f"{cost.seconds / costs[RIVALS[name]].seconds:.2f} × {RIVALS[name]}" if name in RIVALS else ""
            accuracy = (
                f"{score['bytes']:,}",
                f"{score['sqnr_db']:.1f} dB",
                f"{score['top1']:.1f}%" if "top1" in score else "",
            )
            line(
                case,
                name,
                f"{cost.seconds:.1f} s",
                ratio,
                f"{cost.megabytes:.0f} MB",
                *accuracy,
                f"{speeds[name]:.3g} ms",
            )


def onnx_import(tools: Path, folder: Path, rounds: int) -> None:
    heading("Model", "Float conversion", "Memory", "Loading and running once in onnxruntime", "Ratio")
    model = output_of(sys.executable, "-B", tools / "corpus.py", ONNX_CASE).splitlines()[0]
    commands = {
        "ours": [*QTQUANT, "convert", model, "-o", folder / "onnx.tflite", "--preset", "float"],
        "onnxruntime": [sys.executable, "-c", ONNX_RUN, model],
    }
    ours, theirs = interleaved(commands, rounds).values()
    ratio = f"{ours.seconds / theirs.seconds:.1f} ×"
    line(ONNX_CASE, f"{ours.seconds:.1f} s", f"{ours.megabytes:.0f} MB", f"{theirs.seconds:.2f} s", ratio)


def growth(cases: dict[str, list[str]], folder: Path) -> None:
    heading("Ten times the", "Time", "Memory")
    pairs = {}
    for case, (model, calibration, _) in cases.items():
        x = np.load(calibration)["x"]
        np.save(folder / f"{case}.npy", np.concatenate([np.roll(x, shift, axis=2) for shift in range(10)]))
        pairs[f"samples, {case}"] = (model, calibration), (model, folder / f"{case}.npy")
    pairs["nodes, 500 to 5,000"] = long_model(500, folder), long_model(5000, folder)
    for title, pair in pairs.items():
        small, large = (
            cost_of([*QTQUANT, "convert", model, "-o", folder / "out.tflite", "--data", data]) for model, data in pair
        )
        line(
            title,
            f"{large.seconds / small.seconds:.1f} ×",
            f"{large.megabytes / small.megabytes:.2f} ×, {large.megabytes:.0f} MB",
        )


def window(tools: Path, folder: Path) -> None:
    heading("The window", "Measured")
    start = [sys.executable, "-m", "benchmarks.start"]
    commands = {
        "empty": [sys.executable, "-c", f"{EMPTY_WINDOW}; import os; os._exit(0)"],
        "until it takes clicks and drops": [*start, "usable"],
        "until every page is built behind it": [*start, "loaded"],
    }
    costs = interleaved(commands, 7)
    for name in list(commands)[1:]:
        ratio = costs[name].seconds / costs["empty"].seconds
        line(f"Start, {name}", f"{costs[name].seconds:.2f} s, {ratio:.2f} × an empty window")
    line("Longest stall between the two", f"{float(output_of(*start, 'loaded')):.0f} ms")
    for case in STALL_CASES:
        model, calibration, _ = output_of(sys.executable, "-B", tools / "corpus.py", case).splitlines()
        stalls = json.loads(output_of(sys.executable, "-m", "benchmarks.window", "stalls", model, calibration))
        for action, stall in stalls.items():
            line(f"Longest stall while {action}, {case}", f"{stall:.0f} ms")
    figures = json.loads(output_of(sys.executable, "-m", "benchmarks.window", "graph", long_model(5000, folder)[0]))
    line("5,000 nodes laid out", f"{figures['layout_seconds']:.1f} s")
    line("5,000 nodes panned, at the slowest zoom", f"{figures['frames_a_second']:.0f} frames a second")


def long_use(cases: dict[str, list[str]]) -> None:
    heading("Model", "After run", "The window", "Its workers", "Temporary files")
    for case, (model, calibration, _) in cases.items():
        found = json.loads(output_of(sys.executable, "-m", "benchmarks.window", "long_use", model, calibration))
        for number in (5, 50):
            line(
                case, number, *(f"{found[f'{name} after {number}']:.1f} MB" for name in ("window", "workers", "files"))
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with tools/corpus.py, peers.py and judge.py")
    parser.add_argument("--cases", nargs="+", default=["resnet8", "mobilenet_v2", "resnet18"])
    parser.add_argument("--parts", nargs="+", default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not ((tools := options.corpus / "tools") / "peers.py").is_file():
        parser.error(f"{tools} has no peers.py; give the corpus folder with make bench CORPUS=FOLDER")
    if not os.environ.get("DISPLAY") and sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    cases = {case: output_of(sys.executable, "-B", tools / "corpus.py", case).splitlines() for case in options.cases}
    with tempfile.TemporaryDirectory() as name:
        if "conversions" in options.parts:
            conversions(tools, cases, Path(name), options.rounds)
        if "transformers" in options.parts:
            transformers(tools, Path(name), options.rounds)
        if "large" in options.parts:
            large_transformer(Path(name))
        if "onnx" in options.parts:
            onnx_import(tools, Path(name), options.rounds)
        if "growth" in options.parts:
            growth(cases, Path(name))
        if "window" in options.parts:
            window(tools, Path(name))
        if "long_use" in options.parts:
            long_use(cases)


if __name__ == "__main__":
    main()
