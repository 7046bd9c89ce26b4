"""Prints the tables of `docs/benchmarks.md`."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.cases import NAMES, built_case, corpus_case
from benchmarks.conversions import conversions, growth, onnx_import
from benchmarks.repeats import reopening, reruns
from benchmarks.responsiveness import long_use, responsiveness
from benchmarks.transformers import large_transformer, transformers

SPEED = ("conversions", "reruns", "reopening", "growth")
NEED_A_CORPUS = ("transformers", "onnx")
PARTS = (*SPEED, "window", "long_use", "large", *NEED_A_CORPUS)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="trained models, in place of those that are built here")
    parser.add_argument("--cases", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=SPEED)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.corpus and not (options.corpus / "tools" / "peers.py").is_file():
        parser.error(f"{options.corpus} is no corpus: it lacks tools/peers.py")
    if not options.corpus and set(options.parts) & set(NEED_A_CORPUS):
        parser.error(f"the parts {' and '.join(NEED_A_CORPUS)} need --corpus")
    return options


def main() -> None:
    options = _options()
    corpus, rounds = options.corpus, options.rounds
    if not os.environ.get("DISPLAY") and sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    cases = [corpus_case(corpus, name) if corpus else built_case(name) for name in options.cases]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "conversions": lambda: conversions(cases, folder, rounds),
            "reruns": lambda: reruns(cases, rounds),
            "reopening": lambda: reopening(cases, rounds),
            "growth": lambda: growth(cases, folder),
            "window": lambda: responsiveness([corpus_case(corpus, "yolox"), *cases] if corpus else cases, folder),
            "long_use": lambda: long_use(cases),
            "large": lambda: large_transformer(folder),
            "transformers": lambda: transformers(corpus / "tools", folder, rounds),
            "onnx": lambda: onnx_import(corpus_case(corpus, "yolox"), folder, rounds),
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
