"""The firmware library and the C++ snippets, compiled with this computer's compiler."""

import re
import subprocess
import zipfile
from pathlib import Path
from shutil import which

import numpy as np
import pytest
from PIL import Image

from qtquant.backends import vela
from qtquant.backends.executor import to_stored
from qtquant.backends.litert import LiteRTRunner
from qtquant.findings import Code
from qtquant.formats.tflite import read_tflite
from qtquant.graph import DType, Node, Op
from qtquant.graph.state import made_stateful, variable_handle
from qtquant.recipe.runtimes import micro_operators
from qtquant.session import Role
from tests.adapt_cases import case_named
from tests.command import qtquant
from tests.export.cases import (
    CLASSES,
    SIDE,
    colour_classifier,
    exported,
    one_more_class_than_folders,
    save_class_folders,
)
from tests.nets import Net, ops, random_batch
from tests.operator_cases import add_lstm

needs_compiler = pytest.mark.skipif(not which("g++"), reason="there is no g++")
needs_vela = pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
STAND_IN = Path(__file__).with_name("stand_in")
SLOT = 1 << 16
MAIN = """
#include <stdint.h>
#include <stdio.h>
bool run(const uint8_t *pixels);
int main() { static uint8_t pixels[4096]; return !(fread(pixels, 1, sizeof pixels, stdin) && run(pixels)); }
"""


def _build(folder, *sources, includes=()):
    methods = [f"TfLiteStatus Add{operator.method}() {{ return Add(); }}" for operator in micro_operators().values()]
    (folder / "methods.inc").write_text("\n".join(methods))
    flags = ["-Wall", "-Wextra", "-Werror", *(f"-I{path}" for path in (STAND_IN, folder, *includes))]
    for source in sources:
        compiler = ["gcc", "-std=c11"] if source.suffix == ".c" else ["g++", "-std=c++17"]
        subprocess.run([*compiler, *flags, "-c", source, "-o", f"{source}.o"], check=True)
    subprocess.run(["g++", *(f"{source}.o" for source in sources), "-o", folder / "program"], check=True)


def _run(folder, outputs, pixels=b""):
    (folder / "output.bin").write_bytes(b"".join(values.tobytes().ljust(SLOT, b"\0") for values in outputs))
    return subprocess.run([folder / "program"], cwd=folder, input=pixels, capture_output=True, check=False)


def _unzipped(path):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(path.parent)
        (name,) = {member.partition("/")[0] for member in archive.namelist()}
    return path.parent / name


def _array_in(source):
    values = re.search(r"_data\[[^{]*\{([^}]*)\}", source.read_text("utf-8"))[1]
    return bytes(int(value, 0) for value in re.findall(r"\w+", values))


@needs_compiler
@pytest.mark.parametrize("export_name", ["2 Math-ß.zip", "array.cc"])
@pytest.mark.parametrize(("preprocessing", "spread"), [("caffe", 255), ("symmetric", 2), ("none", 255)])
def test_the_snippet_feeds_pixels_as_calibration_did(tmp_path, export_name, preprocessing, spread):
    images = save_class_folders(tmp_path / "images")
    model, values = colour_classifier(spread, bgr=preprocessing == "caffe"), {"data.preprocessing": preprocessing}
    paths = [tmp_path / export_name, tmp_path / "call.cc"]
    session, run, _ = exported(model, tmp_path / "images", paths, values | {"target": "micro"})
    (tmp_path / "main.cc").write_text(MAIN)
    source_folder = _unzipped(paths[0]) / "src" if export_name.endswith(".zip") else tmp_path
    sources = {*source_folder.glob("*.c*"), tmp_path / "main.cc", tmp_path / "call.cc"}
    _build(tmp_path, *sorted(sources), includes=[source_folder])

    samples, graph = session.samples(Role.CALIBRATION), run.file.model.main
    for label, image in enumerate(images):
        position = samples.source_names.index(f"{CLASSES[label]}/0.png")
        fed = samples.read(np.array([position]))["x"]
        _, scores = LiteRTRunner(run.file).run_stored([fed])
        done = _run(tmp_path, [scores], np.asarray(Image.open(image)).tobytes())
        codes = np.fromfile(tmp_path / "input.bin", np.int8, SIDE * SIDE * 3)
        np.testing.assert_array_equal(codes, to_stored(fed, graph.tensors["x"]).ravel())
        if export_name.endswith(".zip"):
            assert done.stdout.decode() == f"{CLASSES[label]}\n"
        else:
            assert np.argmax(list(map(float, done.stdout.split()))) == label


@needs_compiler
def test_the_snippet_gives_a_class_without_a_name_by_its_number(tmp_path):
    save_class_folders(tmp_path / "images")
    paths, values = [tmp_path / "net.zip", tmp_path / "call.cc"], {"data.preprocessing": "unit", "target": "micro"}
    exported(one_more_class_than_folders(), tmp_path / "images", paths, values)
    (tmp_path / "main.cc").write_text(MAIN)
    sources = _unzipped(paths[0]) / "src"
    _build(tmp_path, *sources.glob("*.c*"), tmp_path / "main.cc", paths[1], includes=[sources])
    printed = [_run(tmp_path, [np.int32([best])], b"pixels").stdout.decode() for best in (2, 3)]
    assert printed == [f"{CLASSES[2]}\n", "class 3\n"]


def _two_ways():
    net = Net()
    x, y = net.input(1, 6), net.input(1, 2, 3, name="y")
    joined = net.op("ADD", x, net.op("RESHAPE", y, [1, 6]))
    return net.model(net.dense(joined, 40), net.op("TANH", joined))


@needs_compiler
@pytest.mark.parametrize("mode", ["integer", "none"])
def test_the_self_test_passes_on_the_right_outputs_and_fails_on_others(tmp_path, mode):
    model, values = _two_ways(), {"target": "micro", "quantize.mode": mode}
    batch = random_batch(model)
    _, run, _ = exported(model, batch, [tmp_path / "math.zip"], values)
    library = _unzipped(tmp_path / "math.zip")
    assert library.name == "math_model"
    assert _array_in(library / "src/math_model_data.c") == run.file.content
    _build(tmp_path, *library.glob("src/*.c*"), library / "extras/self_test.c", includes=[library / "src"])
    *_, first, second = LiteRTRunner(run.file).run_stored([values[:1] for values in batch.values()])
    assert b"passed" in _run(tmp_path, [first, second]).stdout
    for wrong in ([first, second[:, ::-1]], [first * 0, second]):
        assert _run(tmp_path, wrong).returncode == 1


def _self_test_of(model, folder):
    """Built. Returns the outputs that it expects."""
    batch = random_batch(model)
    _, run, _ = exported(model, batch, [folder / "net.zip"], {"target": "micro"})
    library = _unzipped(folder / "net.zip")
    _build(folder, *library.glob("src/*.c*"), library / "extras/self_test.c", includes=[library / "src"])
    return LiteRTRunner(run.file, kernels="reference").run_stored([batch["x"][:1]])[1:]


@needs_compiler
def test_the_self_test_fails_on_a_class_that_is_merely_near(tmp_path):
    net = Net()
    scores = net.dense(net.input(1, 4), 40, bias=np.eye(40)[34] * 50)
    (best,) = _self_test_of(
        net.model(net.op("ARG_MAX", scores, 1, dtypes=(DType.INT32,), output_type="INT32")), tmp_path
    )
    assert best == 34
    assert [_run(tmp_path, [best + step]).returncode for step in (0, 1)] == [0, 1]


@needs_compiler
def test_each_call_of_a_fused_lstm_starts_anew(tmp_path):
    net = Net()
    outputs = _self_test_of(net.model(add_lstm(net, net.input(1, 7, 4), resets=False)), tmp_path)
    assert _run(tmp_path, outputs).stderr.split() == b"start reset reset call reset".split()


@needs_compiler
def test_a_reset_gives_variables_their_first_values_by_starting_again(tmp_path):
    net = Net()
    x, handle = net.dense(net.input(1, 4), 4), variable_handle(net.editor, "last")
    net.editor.add_node(Node("keep", Op.ASSIGN_VARIABLE, (handle, x), ()))
    outputs = _self_test_of(made_stateful(net.model(net.op("TANH", x)), {"last": (1, 4)}), tmp_path)
    assert _run(tmp_path, outputs).stderr.split() == b"start start call start".split()


def test_a_c_array_names_what_micro_lacks_and_a_snippet_the_file_that_is_missing(tmp_path):
    model, batch = case_named("gelu")
    _, _, findings = exported(model, batch, [tmp_path / "a.cc", tmp_path / "call.py"], {})
    assert [finding.code for finding in findings] == [Code.NO_KERNEL, Code.FILE_MISSING]
    assert "call.py calls model.tflite" in findings[1].text


@pytest.mark.skipif(not which("cmake"), reason="there is no cmake")
@needs_compiler
def test_the_library_builds_with_cmake_beside_the_projects_own_micro(files, tmp_path):
    options = "--data", files.calibration, "--preset", "int8-fast", "--set", "device.board=pico"
    qtquant("convert", files.model, "-o", tmp_path / "net.tflite", *options)
    qtquant("export", tmp_path / "net.tflite", "-o", tmp_path / "net.zip", "--set", "data.preprocessing=unit")
    library = _unzipped(tmp_path / "net.zip")
    _build(tmp_path, *library.glob("src/*.c*"), library / "extras/self_test.c", includes=[library / "src"])
    lines = [
        "cmake_minimum_required(VERSION 3.16)",
        "project(firmware C CXX)",
        "add_library(my_micro INTERFACE)",
        f'target_include_directories(my_micro INTERFACE "{STAND_IN.as_posix()}" .)',
        "add_subdirectory(net)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-DTFLM_TARGET=my_micro"], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    assert (tmp_path / "build/net/net_self_test").exists()
    assert "net_set_input0_pixels" in (library / "src/net.h").read_text("utf-8")
    assert "name=net\n" in (library / "library.properties").read_text("utf-8")


def test_a_library_from_a_file_for_litert_says_so(tmp_path):
    model = _two_ways()
    _, _, findings = exported(model, random_batch(model), [tmp_path / "a.zip"], {})
    assert [finding.remedies[0].values for finding in findings] == [{"target": "micro"}]


def test_a_library_for_an_arduino_board_warns_of_its_old_port_until_the_remedy_is_taken(tmp_path):
    model, values = _two_ways(), {"device.board": "nano-33-ble"}
    _, _, (finding,) = exported(model, random_batch(model), [tmp_path / "a.zip"], values)
    assert finding.code is Code.OLD_RUNTIME
    assert "--set quantize.per_channel_dense=false" in (_unzipped(tmp_path / "a.zip") / "README.md").read_text("utf-8")
    assert exported(model, random_batch(model), [tmp_path / "a.zip"], values | finding.remedies[0].values)[2] == ()


@needs_vela
def test_the_header_names_the_npu_and_the_cache_that_its_driver_needs(tmp_path):
    model = colour_classifier()
    _, run, _ = exported(model, random_batch(model), [tmp_path / "a.cc"], {"target": "ethos-u65"})
    header = (tmp_path / "a.h").read_text("utf-8")
    assert "for the ethos-u65-256" in header
    assert f"{run.measurement.device.vela_sram_bytes:,} bytes of fast memory" in header
    assert "dense" not in run.requirement.sentence


@needs_vela
def test_for_an_ethos_u_code_holds_the_compiled_model_and_a_tflite_does_not(tmp_path, monkeypatch):
    model, paths = colour_classifier(), [tmp_path / name for name in ("a.cc", "b.zip", "c.tflite")]
    _, run, findings = exported(model, random_batch(model), paths, {"device.npu": "ethos-u55-32"})
    for content in (_array_in(paths[0]), _array_in(_unzipped(paths[1]) / "src/b_data.c")):
        assert ops(read_tflite(content)) == ["ethos-u"]
    assert (paths[2].read_bytes(), findings) == (run.file.content, ())
    monkeypatch.setattr(vela, "is_installed", lambda: False)
    _, run, (finding,) = exported(model, random_batch(model), paths[:1], {"target": "ethos-u55"})
    assert (_array_in(paths[0]), finding.code) == (run.file.content, Code.MISSING_RUNTIME)


@needs_vela
@pytest.mark.parametrize(
    "device",
    [{"npu": "ethos-u65-256"}, {"npu": "ethos-u85-128", "memory_mode": "sram_only"}, {"board": "corstone-320"}],
)
def test_velas_flash_leaves_out_the_activations_in_every_memory_mode(device):
    net = Net()
    model = net.model(net.conv(net.conv(net.input(1, 96, 96, 3), 16), 16))
    _, run, _ = exported(model, random_batch(model, 4), [], {"device": device})
    assert 0 < run.measurement.device.vela_flash_bytes <= run.measurement.footprint.flash < 20_000
    assert run.measurement.footprint.ram > 96 * 96 * 16


@needs_vela
def test_the_npus_size_and_clock_set_its_time_and_what_vela_leaves_to_the_cpu_is_named():
    net = Net()
    x = net.transpose_conv(net.conv(net.input(1, 16, 16, 16), 32), 4, stride=3, name="by_three")
    model, runs = net.model(x), []
    for npu, clock_mhz in (("ethos-u55-32", 100), ("ethos-u55-32", 400), ("ethos-u55-256", 400)):
        runs.append(exported(model, random_batch(model, 4), [], {"device": {"npu": npu, "clock_mhz": clock_mhz}})[1])
    slow, fast, wide = (run.measurement.device.vela_ms for run in runs)
    assert slow == pytest.approx(4 * fast)
    assert wide < fast / 2
    assert [finding.layers for finding in runs[0].findings if finding.code is Code.ON_CPU] == [("by_three",)]
