#!/usr/bin/env bash
# Builds the wheel and runs the main job from it, in another folder and with no display.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch" .
"$python" -m pip install --quiet --no-deps --target "$scratch/site" "$scratch"/qtquant-*.whl
cd "$scratch"
export PYTHONPATH="$scratch/site"
"$python" -c 'from qtquant.bundled import RESOURCES; assert RESOURCES.parent.parent.name == "site", RESOURCES'
example=site/qtquant/resources/example
site/bin/qtquant convert $example/digits.keras -o digits.cc --data $example/calibration.npz --report report.html
test -s digits.h -a -s report.html
