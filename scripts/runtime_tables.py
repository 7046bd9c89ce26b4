"""Writes `resources/runtimes` from the runtimes' own sources.

    python scripts/runtime_tables.py micro CHECKOUT_OF_TFLITE_MICRO
    python scripts/runtime_tables.py litert PATH_TO/runtime_version.cc

The second file is in TensorFlow, under `tensorflow/compiler/mlir/lite/tools/versioning`.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "resources" / "runtimes"
_RESOLVER = "tensorflow/lite/micro/micro_mutable_op_resolver.h"
_METHOD = re.compile(
    r'TfLiteStatus Add(\w+)\([^{]*\{[^}]*?Add(?:Builtin\(\s*BuiltinOperator_(\w+)|Custom\(\s*"([^"]+)")'
)
# Its name comes from a function, which is elsewhere.
_NAMED_ELSEWHERE = {"ethos-u": "EthosU"}


def _git(checkout: str, *arguments: str) -> str:
    return subprocess.run(["git", "-C", checkout, *arguments], check=True, capture_output=True, text=True).stdout


def micro(checkout: str) -> str:
    header = _git(checkout, "show", f"HEAD:{_RESOLVER}")
    methods = {builtin or custom: method for method, builtin, custom in _METHOD.findall(header)} | _NAMED_ELSEWHERE
    lines = [f"# From Micro's resolver at {_git(checkout, 'log', '-1', '--format=%h, of %cs').strip()}."]
    lines.append("# For each operator, the method that adds it, and the month since which Micro has had that.")
    for kind, method in sorted(methods.items()):
        dates = _git(checkout, "log", "--reverse", "--format=%cs", f"-SAdd{method}(", "--", _RESOLVER)
        lines.append(f'{kind} = {{ method = "{method}", since = "{dates[:7]}" }}')
    return "\n".join(lines)


def litert(path: str) -> str:
    releases: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for kind, version, release in re.findall(
        r'BuiltinOperator_(\w+),\s*(\d+)\},\s*"(\d+\.\d+)', Path(path).read_text()
    ):
        releases[kind][int(version)] = release
    lines = ["# For each operator and each of its versions, the first release of TensorFlow Lite that runs it."]
    for kind, by_version in sorted(releases.items()):
        entries = ", ".join(f'{version} = "{release}"' for version, release in sorted(by_version.items()))
        lines.append(f"{kind} = {{ {entries} }}")
    return "\n".join(lines)


if __name__ == "__main__":
    runtime, source = sys.argv[1:]
    table = {"micro": micro, "litert": litert}[runtime](source)
    (FOLDER / f"{runtime}.toml").write_text(f"# Written by scripts/runtime_tables.py.\n{table}\n", "utf-8")
