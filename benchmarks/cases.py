"""The models and samples that are measured: built here, or the trained ones of a corpus."""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.tables import output_of
from qtquant.backends.litert import LiteRTRunner
from qtquant.formats.tflite import TfliteFile
from qtquant.numerics.arrays import sqnr_between

NAMES = ("resnet8", "mobilenet_v2", "resnet18")
_BUILT = Path(__file__).parents[1] / "build" / "benchmarks"


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    calibration: Path
    evaluation: Path

    def peer_command(self, peer: str, result: Path) -> list[object]:
        return [sys.executable, "-m", "benchmarks.peers", peer, self.model, self.calibration, result]

    def scores(self, files: Iterable[Path]) -> list[dict[str, float]]:
        """Each has `sqnr_db`, and `top1` if the samples have labels."""
        samples = [np.load(self.evaluation)["x"][:, np.newaxis]]
        expected, *results = (
            LiteRTRunner(TfliteFile.read(file.read_bytes())).run(samples)[0] for file in (self.model, *files)
        )
        return [{"sqnr_db": sqnr_between(expected, result)} for result in results]


@dataclass(frozen=True)
class CorpusCase(Case):
    """A corpus brings its own way to run the peers and to score a file, which shares no code with qtquant."""

    tools: Path

    def peer_command(self, peer: str, result: Path) -> list[object]:
        return [sys.executable, "-B", self.tools / "peers.py", self.name, peer, result]

    def scores(self, files: Iterable[Path]) -> list[dict[str, float]]:
        lines = output_of(sys.executable, "-B", self.tools / "judge.py", self.name, *files).splitlines()
        return [json.loads(line) for line in lines]


def built_case(name: str) -> Case:
    """It is built once, and kept under `build/`."""
    model = _BUILT / f"{name}.tflite"
    if not model.exists():
        _BUILT.mkdir(parents=True, exist_ok=True)
        output_of(sys.executable, "-m", "benchmarks.classifiers", name, _BUILT)
    return Case(name, model, _BUILT / f"{name}.calibration.npz", _BUILT / f"{name}.evaluation.npz")


def keras_file(name: str) -> Path:
    return built_case(name).model.with_suffix(".keras")


def corpus_case(corpus: Path, name: str) -> CorpusCase:
    tools = corpus / "tools"
    model, calibration, evaluation = output_of(sys.executable, "-B", tools / "corpus.py", name).splitlines()
    return CorpusCase(name, Path(model), Path(calibration), Path(evaluation), tools)
