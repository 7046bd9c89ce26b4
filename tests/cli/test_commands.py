"""The real command, in a process of its own."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from qtquant.backends import vela
from qtquant.backends.interpreter import Interpreter
from qtquant.formats.tflite import read_tflite
from qtquant.graph.renaming import with_tensor_names
from qtquant.gui.platform import packages_for
from tests.command import COMMAND, MARKUP_IN_A_NAME, qtquant, words_of
from tests.nets import ops, save, small_cnn

HOSTILE = '=1+1<script>alert("x")</script>*/ ??/ \\\n\x1b[31m'


def test_convert_measures_and_reports_and_its_recipe_gives_the_same_bytes(files, tmp_path):
    out, again = tmp_path / "out.tflite", tmp_path / "again.tflite"
    options = (
        "--preset",
        "int4",
        "--set",
        "quantize.io_type=uint8",
        "--eval",
        files.evaluation,
        "--report",
        tmp_path / "r.json",
    )
    done = qtquant(
        "convert", files.model, "-o", out, "--data", files.calibration, *options, "--save-recipe", tmp_path / "r.toml"
    )
    assert done.stderr == ""
    assert re.search(r"Top-1 +100.0% +\d", done.stdout)
    assert "Latency on this computer" in done.stdout
    report = json.loads((tmp_path / "r.json").read_text("utf-8"))
    assert (report["result"]["bytes"], report["result"]["samples"], report["result"]["float_operators"]) == (
        out.stat().st_size,
        96,
        0,
    )
    assert {
        "top1",
        "agreement",
        "sqnr_db",
        "latency_ms",
        "deflated_bytes",
        "peak_activation_bytes",
        "operator_versions",
    } <= set(report["result"])
    assert Interpreter(out.read_bytes()).inputs[0]["dtype"] == np.uint8
    qtquant("convert", files.model, "-o", again, "--data", files.calibration, "--recipe", tmp_path / "r.toml")
    assert again.read_bytes() == out.read_bytes()
    compared = json.loads(qtquant("compare", files.model, out, "--data", files.evaluation, "--json").stdout)["models"]
    assert (compared[0]["top1"], compared[1]["sqnr_db"]) == (100, report["result"]["sqnr_db"])


def test_it_says_when_it_measures_on_the_calibration_samples(files, tmp_path):
    done = qtquant(
        "convert",
        files.model,
        "-o",
        tmp_path / "a",
        "--data",
        files.calibration,
        "--eval",
        shutil.copy(files.calibration, tmp_path),
    )
    assert "The measuring samples are the calibration samples" in done.stdout


def test_a_warnings_remedy_can_be_pasted_and_is_in_the_report(files, tmp_path):
    words = "convert", files.model, "-o", tmp_path / "a", "--data", files.calibration, "--set", "compress.sparsity=0.5"
    warning, remedy = qtquant(*words, "--report", tmp_path / "r.json").stderr.splitlines()
    spared, optimistic = json.loads((tmp_path / "r.json").read_text("utf-8"))["findings"]
    assert spared == {
        "code": "layers_spared",
        "severity": "warning",
        "subject": {"kind": "layers", "names": ["stem", "depthwise", "dense"]},
        "text": warning.removeprefix("warning: "),
        "remedies": [{"compress.spare_sensitive_layers": False}],
    }
    assert (optimistic["code"], optimistic["severity"]) == ("measured_on_calibration", "note")
    assert qtquant(*words, *words_of(remedy.partition(": ")[2])).stderr == ""


@pytest.mark.parametrize("words", ["-v convert", "convert --verbose"])
def test_verbose_logs_each_pass_once_on_standard_error(files, tmp_path, words):
    done = qtquant(*words.split(), files.model, "-o", tmp_path / "a", "--preset", "float16")
    assert len(re.findall(r"INFO .* Fold batch norm: \d", done.stderr)) == 1
    assert "INFO" not in done.stdout


def test_inspect(files):
    summary = json.loads(qtquant("inspect", files.model, "--json").stdout)
    assert (summary["inputs"][0]["shape"], summary["operators"]["CONV_2D"], summary["bytes"]) == (
        [1, 12, 12, 3],
        3,
        files.model.stat().st_size,
    )
    assert "1×12×12×3" in qtquant("inspect", files.model).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert missing.tflite -o out.tflite", "missing.tflite: "),
        ("convert cut.tflite -o out.tflite", "cut.tflite: the TFLite model is truncated"),
        ("convert small.tflite -o out.tflite", "float16). Try it on random numbers: --set data.random=100"),
        ("inspect code.h5", "(--allow-code)"),
        ("convert small.tflite -o out.tflite --data wrong.npy", "wrong.npy: each sample is 5"),
        ("convert small.tflite -o out.tflite --set quantize.bits=4", "quantize.bits: unknown key"),
        ("convert small.tflite -o out.tflite --preset dynamic --set target=micro", "does not run on micro"),
        ("convert small.tflite -o small.tflite --preset float", "would overwrite the source"),
        ("convert small.tflite -o nowhere/out.tflite --preset float", "does not exist"),
        ("convert small.tflite -o out.tflite --preset float --report r.txt", "must end in .html"),
        ("convert small.tflite -o out.tflite --preset float --vela", "needs ethos-u55"),
        ("convert small.tflite", "Missing option '-o'"),
        ("tune small.tflite -o out.tflite --data wrong.npy", "give one of --max-bytes"),
        ("covnert", "no such file or command"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(files, tmp_path, arguments, message):
    shutil.copy(files.model, tmp_path)
    (tmp_path / "cut.tflite").write_bytes(files.model.read_bytes()[:500])
    np.save(tmp_path / "wrong.npy", np.ones((3, 5)))
    with h5py.File(tmp_path / "code.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Lambda", "config": {"name": "mine"}})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = qtquant(*arguments.split(), status=2, cwd=tmp_path)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_leaves_the_old_file_and_nothing_else(files, tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "out.tflite").write_text("old")

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    done = qtquant(
        "convert",
        files.model,
        "-o",
        tmp_path / "out.tflite",
        "--preset",
        "float",
        status=2,
        preexec_fn=limit,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert "cannot be written" in done.stderr
    assert [(path.name, path.read_text("utf-8")) for path in tmp_path.iterdir()] == [("out.tflite", "old")]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="permissions do not bind root")
def test_a_read_only_folder(files, tmp_path):
    tmp_path.chmod(0o500)
    assert "read-only" in qtquant("convert", files.model, "-o", tmp_path / "a.tflite", status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker in /proc")
@pytest.mark.parametrize(
    ("victim", "name", "status", "message"),
    [("command", "SIGINT", 130, "stopped"), ("worker", "SIGKILL", 2, "lack of memory")],
)
def test_ctrl_c_or_a_killed_worker_leaves_no_process_and_no_file(files, tmp_path, victim, name, status, message):
    os.mkfifo(tmp_path / "slow.npz")
    arguments = "convert", files.model, "-o", tmp_path / "out.tflite", "--data", tmp_path / "slow.npz"
    # Opening the pipe returns once the worker has opened it too, and waits for samples.
    with (
        subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=_heed_ctrl_c) as command,
        (tmp_path / "slow.npz").open("wb"),
    ):
        (worker,) = [
            int(path.parent.name) for path in Path("/proc").glob("[0-9]*/stat") if _parent(path) == command.pid
        ]
        os.kill(worker if victim == "worker" else command.pid, signal.Signals[name])
        assert command.wait() == status
        assert message in command.stderr.read()
    assert not Path(f"/proc/{worker}").exists()
    assert not (tmp_path / "out.tflite").exists()


def _heed_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _parent(stat):
    try:
        return int(stat.read_text("utf-8").rpartition(")")[2].split()[1])
    except OSError:
        return None


@pytest.fixture
def hostile(tmp_path):
    model = small_cnn()
    return save(
        replace(model, graphs=(with_tensor_names(model.main, {"x": HOSTILE, "softmax": HOSTILE.replace("/", "")}),)),
        tmp_path / f"{MARKUP_IN_A_NAME}.tflite",
    )


def test_names_stay_text_in_reports_and_the_terminal(files, tmp_path, hostile):
    for name in ("r.html", "r.csv"):
        qtquant("convert", hostile, "-o", tmp_path / "a", "--data", files.calibration, "--report", tmp_path / name)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<svg" in page
    assert "It needs TensorFlow Lite 2." in page
    assert not re.search(r"<script|<b>|src=|href=", page)
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.DictReader(file))[-1]["name"].startswith("'=1+1")
    assert "\x1b" not in qtquant("inspect", hostile).stdout


@pytest.mark.parametrize(("compiler", "suffix"), [("gcc", ".c"), ("g++", ".cc")])
def test_the_c_array_compiles_and_holds_the_model_and_a_true_sample(files, tmp_path, hostile, compiler, suffix):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    for name in (f"7 up{suffix}", "a.tflite"):
        qtquant("convert", hostile, "-o", tmp_path / name, "--data", files.calibration, "--set", "target=micro")
    methods = "Add", "Conv2D", "DepthwiseConv2D", "FullyConnected", "MaxPool2D", "Reshape", "Softmax"
    members = " ".join(f"int Add{method}() {{ ++added; return 0; }}" for method in methods)
    (tmp_path / f"main{suffix}").write_text(f"""
        #include <stdio.h>
        #include "7 up.h"
        #ifdef __cplusplus
        struct Resolver {{ int added = 0; {members} }};
        #endif
        int main(void) {{
        #ifdef __cplusplus
            Resolver resolver;
            if (!model_7_up_add_operators(resolver) || resolver.added != 7 || MODEL_7_UP_OPERATOR_COUNT != 7) return 1;
        #endif
            fwrite(model_7_up_data, 1, MODEL_7_UP_SIZE, stdout);
            fwrite(model_7_up_sample_input0, 1, MODEL_7_UP_INPUT0_SIZE, stdout);
            fwrite(model_7_up_sample_output0, 1, MODEL_7_UP_OUTPUT0_SIZE, stdout);
            fputs(MODEL_7_UP_INPUT0_NAME, stdout);
            return (uintptr_t)model_7_up_data % 16 || MODEL_7_UP_OUTPUT0_SCALE != 1.0f / 256;
        }}""")
    subprocess.run(
        [compiler, "-Wall", "-Wextra", "-Werror", "-pedantic", f"main{suffix}", f"7 up{suffix}"],
        cwd=tmp_path,
        check=True,
    )
    printed, content = (
        subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout,
        (tmp_path / "a.tflite").read_bytes(),
    )
    sample = np.frombuffer(printed, np.int8, 432, len(content)).reshape(1, 12, 12, 3)
    assert (
        printed
        == content + sample.tobytes() + Interpreter(content, "reference").run([sample])[0].tobytes() + HOSTILE.encode()
    )


@pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
@pytest.mark.parametrize("target", ["ethos-u65", "ethos-u85"])
def test_velas_compiled_model(files, tmp_path, target):
    done = qtquant(
        "convert",
        files.model,
        "-o",
        tmp_path / "a.tflite",
        "--data",
        files.calibration,
        "--preset",
        "int4",
        "--set",
        f"target={target}",
        "--vela",
    )
    assert "Vela flash" in done.stdout
    assert ops(read_tflite((tmp_path / "a.tflite").read_bytes())) == ["ethos-u"]
    assert "compiled by Vela" in qtquant("inspect", tmp_path / "a.tflite").stderr


def test_tune_ends_in_a_recipe_that_gives_the_same_bytes(files, tmp_path):
    common = files.model, "--data", files.calibration
    qtquant("convert", *common, "-o", tmp_path / "wide")
    budget = (tmp_path / "wide").stat().st_size - 900
    done = qtquant(
        "tune", *common, "-o", tmp_path / "tuned", "--max-bytes", budget, "--save-recipe", tmp_path / "r.toml"
    )
    assert "weight bits 4" in done.stdout
    qtquant("convert", *common, "-o", tmp_path / "again", "--recipe", tmp_path / "r.toml")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "tuned").read_bytes()
    assert (tmp_path / "tuned").stat().st_size <= budget
    assert re.search(
        r"cannot be met; the nearest is [\d,]+ bytes",
        qtquant("tune", *common, "-o", tmp_path / "a", "--max-bytes", 100, status=2).stderr,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_example_converts_in_the_terminal():
    bare = {
        key: value for key, value in os.environ.items() if key not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    }
    assert re.search(r"Top-1 +9[5-9]\.\d% +9[5-9]\.\d%", qtquant("--example", env=bare).stdout)
    assert "no display" in qtquant(status=2, env=bare).stderr


def test_missing_libraries_are_named_as_packages():
    listing = "libxcb-cursor.so.0 => not found\nlibc.so.6 => /lib/libc.so.6\n"
    listing += "libxkbcommon-x11.so.0 => not found\nlibEGL.so.1 => not found"
    assert packages_for(listing) == ["libegl1", "libxcb-cursor0", "libxkbcommon-x11-0"]


@pytest.mark.parametrize(
    ("model", "data", "settings"),
    [("vww.h5", "imagenet/calib", ["--set", "data.std=255"]), ("kws_saved_model", "kws/calib.npz", [])],
)
def test_real_keras_models_convert(corpus, tmp_path, model, data, settings):
    qtquant(
        "convert",
        corpus / "models" / model,
        "-o",
        tmp_path / "a",
        "--data",
        corpus / "data" / data,
        *settings,
        "--report",
        tmp_path / "r.json",
    )
    assert json.loads((tmp_path / "r.json").read_text("utf-8"))["result"]["sqnr_db"] > 28
