"""Transformers beside the other converters, and one of BERT-base's size."""

import subprocess
import sys
from pathlib import Path

from benchmarks.models import bert_base
from benchmarks.processes import cost_of, interleaved
from benchmarks.tables import QTQUANT, heading, latencies, line, output_of
from benchmarks.transformer_peers import PEERS

CASES = ("minilm", "dinov2")
PRESETS = ("dynamic", "dynamic-int4", "int16x8", "int8")
# The judge's count of operators fails on AI Edge Quantizer's blocks, and only its accuracy is wanted.
JUDGE = """import sys, pathlib
tools, case, *files = sys.argv[1:]
sys.path.insert(0, tools)
import judge
judge.census = lambda path: {}
print(*(judge.score(case, pathlib.Path(file), limit=32)["sqnr_db"] for file in files))"""
LOAD = "import sys; from ai_edge_litert import interpreter; interpreter.Interpreter(sys.argv[1]).allocate_tensors()"


def transformers(tools: Path, folder: Path, rounds: int) -> None:
    heading("Model", "Tool", "Time", "Memory", "Bytes", "SQNR", "Latency", "Against tflite-dynamic")
    for case in CASES:
        model, calibration, _ = output_of(sys.executable, "-B", tools / "corpus.py", case).splitlines()
        files = {name: folder / f"{name}.tflite" for name in ("float", *PEERS, *PRESETS)}
        commands = {
            name: [sys.executable, "-m", "benchmarks.transformer_peers", name, model, files["float"], calibration, file]
            if name in PEERS
            else [*QTQUANT, "convert", model, "-o", file, "--preset", name, "--data", calibration]
            for name, file in files.items()
        }
        costs = interleaved(commands, rounds)
        loadable = {name: file for name, file in files.items() if _loads(file)}
        speeds = latencies(loadable, runs=30)
        judged = output_of(sys.executable, "-B", "-c", JUDGE, tools, case, *loadable.values())
        sqnrs = dict(zip(loadable, map(float, judged.split()), strict=True))
        for name, cost in costs.items():
            spent = f"{cost.seconds:.0f} s", f"{cost.megabytes:.0f} MB", f"{files[name].stat().st_size:,}"
            if name in loadable:
                speed = f"{speeds[name]:.3g} ms", f"{speeds[name] / speeds['tflite-dynamic']:.2f} ×"
                line(case, name, *spent, f"{sqnrs[name]:.1f} dB", *speed)
            else:
                line(case, name, *spent, "does not load", "", "")


def _loads(file: Path) -> bool:
    """In another process, since LiteRT aborts on some files."""
    return subprocess.run([sys.executable, "-c", LOAD, file], capture_output=True, check=False).returncode == 0


def large_transformer(folder: Path) -> None:
    heading("Samples", "Time", "Memory", "Bytes")
    for count, tokens in ((128, 48), (256, 128)):
        model, samples = bert_base(folder, count, tokens)
        result = folder / "bert.tflite"
        cost = cost_of([*QTQUANT, "convert", model, "-o", result, "--preset", "dynamic-int4", "--data", samples])
        spent = f"{cost.seconds:.0f} s", f"{cost.megabytes:.0f} MB"
        line(f"{count} of {tokens} tokens", *spent, f"{result.stat().st_size:,}")
