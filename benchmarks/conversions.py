"""Whole conversions beside the other converters', and how their cost grows."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.models import long_model
from benchmarks.processes import cost_of, interleaved
from benchmarks.tables import QTQUANT, heading, latencies, line, ratio_text

# For each of our commands, the one that its time is held against.
RIVALS = {"int8-fast": "aeq-w8a8", "int8-fast, report": "int8-fast", "int8": "tflite-int8", "int4": "tflite-int8"}
PEERS = ("aeq-w8a8", "tflite-int8")
ONNX_RUN = "import sys, numpy, onnxruntime; s = onnxruntime.InferenceSession(sys.argv[1]);"
ONNX_RUN += "s.run(None, {x.name: numpy.zeros(x.shape, 'f4') for x in s.get_inputs()})"


def conversions(cases: Sequence[Case], folder: Path, rounds: int) -> None:
    heading("Model", "Tool", "Time", "Against", "Ratio", "Memory", "Bytes", "SQNR", "Top-1", "Latency")
    for case in cases:
        files = {name: folder / f"{name}.tflite" for name in (*PEERS, *RIVALS)}
        timings = interleaved({name: _command(case, name, file) for name, file in files.items()}, rounds)
        speeds = latencies(files, runs=50)
        for (name, timing), score in zip(timings.items(), case.scores(files.values()), strict=True):
            rival = RIVALS.get(name, "")
            line(
                case.name,
                name,
                f"{timing.seconds:.1f} s",
                rival,
                ratio_text(timing.by_round, timings[rival].by_round) if rival else "",
                f"{timing.megabytes:.0f} MB",
                f"{files[name].stat().st_size:,}",
                f"{score['sqnr_db']:.1f} dB",
                f"{score['top1']:.1f}%" if "top1" in score else "",
                f"{speeds[name]:.3g} ms",
            )


def _command(case: Case, name: str, result: Path) -> list[object]:
    if name in PEERS:
        return case.peer_command(name, result)
    preset, _, wants_report = name.partition(", ")
    report = ["--report", result.with_suffix(".html")] if wants_report else []
    return [*QTQUANT, "convert", case.model, "-o", result, "--preset", preset, "--data", case.calibration, *report]


def onnx_import(case: Case, folder: Path, rounds: int) -> None:
    heading("Model", "Float conversion", "Memory", "Loading and running once in onnxruntime", "Ratio")
    commands = {
        "ours": [*QTQUANT, "convert", case.model, "-o", folder / "onnx.tflite", "--preset", "float"],
        "onnxruntime": [sys.executable, "-c", ONNX_RUN, case.model],
    }
    ours, theirs = interleaved(commands, rounds).values()
    ratio = ratio_text(ours.by_round, theirs.by_round)
    line(case.name, f"{ours.seconds:.1f} s", f"{ours.megabytes:.0f} MB", f"{theirs.seconds:.2f} s", ratio)


def growth(cases: Sequence[Case], folder: Path) -> None:
    heading("The number of", "Time", "Memory")

    def compare(title: str, *inputs: tuple[Path, Path]) -> None:
        small, large = (
            cost_of([*QTQUANT, "convert", model, "-o", folder / "out.tflite", "--data", data]) for model, data in inputs
        )
        line(title, f"{large.seconds / small.seconds:.1f} ×", f"{small.megabytes:.0f} to {large.megabytes:.0f} MB")

    for case in cases:
        samples = np.load(case.calibration)["x"]
        few, many = (_shifted_copies(samples, count, folder) for count in (256, 1280))
        compare(f"samples, 256 to 1,280, {case.name}", (case.model, few), (case.model, many))
    compare("nodes, 500 to 5,000", long_model(500, folder), long_model(5000, folder))


def _shifted_copies(samples: np.ndarray, count: int, folder: Path) -> Path:
    copies = [np.roll(samples, shift, axis=2) for shift in range(count // len(samples))]
    np.save(path := folder / f"{count}.npy", np.concatenate(copies))
    return path
