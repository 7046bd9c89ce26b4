"""Bringing the index of an earlier version up to today's. Each step works on plain JSON, and never changes."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

_DEVICE_KEYS = (
    "micro_arena_bytes",
    "micro_agreement",
    "vela_flash_bytes",
    "vela_sram_bytes",
    "vela_weight_bytes",
    "vela_ms",
)


def _from_version_1(index: Json) -> Json:
    """Version 1 has texts for findings, a run's number in its name, one original for all runs, and null for NaN."""
    original = _measurement(index["original"])
    names = [re.fullmatch(r"Run ([0-9]{1,6}): (.*)", run["name"]) for run in index["runs"]]
    last_id = max([len(names), *(int(name[1]) for name in names if name)])
    runs: list[Json] = []
    for run, name in zip(index["runs"], names, strict=True):
        if name and all(earlier["id"] != int(name[1]) for earlier in runs):
            identity = {"id": int(name[1]), "title": name[2], "given_name": ""}
        else:
            last_id += 1
            identity = {"id": last_id, "title": run["name"], "given_name": run["name"]}
        runs.append(identity | _run(run) | {"original": original})
    ids_by_position = {position: run["id"] for position, run in enumerate(runs)}
    return index | {"version": 2, "runs": runs, "current": ids_by_position.get(index["current"])}


def _run(run: Json) -> Json:
    input_findings, measuring_findings = [], []
    for text in run["caveats"]:
        if "measuring samples" in text:
            measuring_findings.append(_finding(text, "note", "measured_on_calibration"))
        elif "other preprocessing" in text:
            measuring_findings.append(_finding(text, "note", "other_preprocessing"))
        else:
            input_findings.append(_finding(text, "note"))
    return {
        "recipe": run["recipe"],
        "result": run["result"],
        "float_model": run["reference"],
        "measurement": _measurement(run["measurement"]),
        "layers": run["layers"],
        "passes": [_pass(step) for step in run["steps"]],
        "input_findings": input_findings,
        "measuring_findings": measuring_findings,
    }


def _pass(step: Json) -> Json:
    warnings = [note for note in step["notes"] if note["kind"] == "warning"]
    return step | {
        "notes": [note for note in step["notes"] if note not in warnings],
        "findings": [_finding(note["text"], "warning", layers=note["nodes"]) for note in warnings],
        "curve": [{key: _number(value) for key, value in point.items()} for point in step["curve"]],
    }


def _measurement(figures: Json) -> Json:
    answers = figures["answers"]
    return figures | {
        "output_sqnr_db": list(map(_number, figures["output_sqnr_db"])),
        "answers": answers and answers | {"sqnr_db": list(map(_number, answers["sqnr_db"]))},
        "device": {key: figures[key] for key in _DEVICE_KEYS},
        "findings": [_finding(text, "warning") for text in figures["remarks"]],
    }


def _finding(text: str, severity: str, code: str = "other", layers: list[str] | None = None) -> Json:
    subject = "layers" if layers else "model"
    return {"code": code, "severity": severity, "text": text, "subject": subject, "names": layers or [], "remedies": []}


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _from_version_2(index: Json) -> Json:
    """Version 2 has no scores at a task, and does not say which samples calibrated a run."""
    runs = []
    for run in index["runs"]:
        measurements = {side: run[side] | {"scores": []} for side in ("measurement", "original")}
        layers = [layer | {"output_score": None} for layer in run["layers"]]
        runs.append(run | measurements | {"layers": layers, "calibration_checksums": []})
    return index | {"version": 3, "runs": runs}


def _from_version_3(index: Json) -> Json:
    """Version 3 knows no boards, no tiles and no time on a device."""
    runs = []
    for run in index["runs"]:
        added: Json = {"untiled": None, "layers": [layer | {"instructions": None} for layer in run["layers"]]}
        for side in ("measurement", "original"):
            device = run[side]["device"] | {"instructions": None, "device_ms": None}
            added[side] = run[side] | {"footprint": None, "budgets": None, "device": device}
        runs.append(run | added)
    return index | {"version": 4, "runs": runs}


def _from_version_4(index: Json) -> Json:
    """Version 4 pins no runs, and has no scores of single samples."""
    runs = []
    for run in index["runs"]:
        added: Json = {"pinned": False}
        for side in ("measurement", "original"):
            answers = run[side]["answers"]
            added[side] = run[side] | {"answers": answers and answers | {"scores": None}}
        runs.append(run | added)
    return index | {"version": 5, "runs": runs}


# By the version that each reads. It gives the next.
STEPS: dict[int, Callable[[Json], Json]] = {
    1: _from_version_1,
    2: _from_version_2,
    3: _from_version_3,
    4: _from_version_4,
}
