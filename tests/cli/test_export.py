"""`qtquant export`, and where a command may write."""

import re
import subprocess
from dataclasses import replace
from shutil import which

import numpy as np
import pytest

from qtquant.backends import vela
from qtquant.errors import FileError
from qtquant.files import check_destination
from qtquant.graph import DType, Node, Op
from qtquant.recipe import Recipe
from qtquant.session import Role, Session
from qtquant.session.packaging import package
from tests.command import qtquant
from tests.nets import Net, open_sized, save


def _array_in(source):
    values = re.search(r"_data\[[^{]*\{([^}]*)\}", source.read_text("utf-8"))[1]
    return bytes(int(value, 0) for value in re.findall(r"\w+", values))


def _custom():
    net = Net()
    graph = net.model(net.op("ABS", net.input(1, 4))).main
    nodes = (replace(graph.nodes[0], op=Op.CUSTOM, custom_code="Mine"),)
    return replace(net.model("abs"), graphs=(replace(graph, nodes=nodes),))


def _stateful():
    net = Net()
    x = net.input(1, 4, dtype=DType.INT8)
    handle = net.op("VAR_HANDLE", dtypes=(DType.RESOURCE,), shape=(), container="", shared_name="state")
    net.editor.add_node(Node("assign", Op.ASSIGN_VARIABLE, (handle, x), ()))
    return net.model(net.op("READ_VARIABLE", handle, dtypes=(DType.INT8,), shape=(1, 4)))


def _half():
    net = Net()
    return net.model(net.op("CAST", net.input(1, 4), dtypes=(DType.FLOAT16,), shape=(1, 4)))


@pytest.mark.parametrize(
    ("model", "in_header", "said"),
    [
        (_stateful, "#define A_VARIABLE_COUNT 1", []),
        (_custom, "MINE is not added here", ["has no kernel for Mine", "no test sample"]),
        (_half, "a_sample_input0", []),
        (open_sized, "AddConv2D", ["open sizes"]),
    ],
)
def test_any_file_is_packaged_byte_for_byte(tmp_path, model, in_header, said):
    source = save(model(), tmp_path / "model.tflite")
    # No writer of ours would keep these.
    source.write_bytes(source.read_bytes() + b"tail")
    package(source, tmp_path / "copy.tflite", Recipe()).files.write()
    packaged = package(source, tmp_path / "a.c", Recipe())
    packaged.files.write()
    assert (tmp_path / "copy.tflite").read_bytes() == _array_in(tmp_path / "a.c") == source.read_bytes()
    assert in_header in (tmp_path / "a.h").read_text("utf-8")
    assert all(words in finding.text for words, finding in zip(said, packaged.findings, strict=True))
    if which("gcc"):
        subprocess.run(["gcc", "-Wall", "-Werror", "-c", "a.c"], cwd=tmp_path, check=True)


@pytest.mark.skipif(not vela.is_installed(), reason="ethos-u-vela is not installed")
def test_velas_output_is_packaged(files, tmp_path):
    options = "--data", files.calibration, "--preset", "int8-fast", "--set", "target=ethos-u55", "--vela"
    qtquant("convert", files.model, "-o", tmp_path / "npu.tflite", *options)
    assert qtquant("export", tmp_path / "npu.tflite", "-o", tmp_path / "a.cc", "--set", "target=ethos-u55").stderr == ""
    assert _array_in(tmp_path / "a.cc") == (tmp_path / "npu.tflite").read_bytes()
    assert "AddEthosU" in (tmp_path / "a.h").read_text("utf-8")


def test_what_the_target_lacks_is_a_warning(tmp_path):
    done = qtquant("export", save(_custom(), tmp_path / "m.tflite"), "-o", tmp_path / "a.cc", "--set", "target=micro")
    assert "has no kernel for Mine" in done.stderr


def test_what_cannot_be_exported_is_one_line_and_no_file(files, tmp_path):
    (tmp_path / "model.h5").write_bytes(b"\x89HDF")
    for arguments, words in (
        ((tmp_path / "model.h5", "-o", tmp_path / "a.cc"), "'qtquant convert' makes one"),
        ((files.model, "-o", files.model), "would overwrite the source"),
        ((files.model, "-o", tmp_path / "a.cc", "--set", "quantize.weight_bits=4"), "has no effect on an export"),
    ):
        (line,) = qtquant("export", *arguments, status=2).stderr.splitlines()
        assert words in line
    assert not (tmp_path / "a.cc").exists()


def test_results_in_the_samples_folder_are_written_again_and_are_no_samples(files, tmp_path):
    for index, sample in enumerate(np.load(files.calibration)["x"][:16]):
        np.save(tmp_path / f"{index}.npy", sample)
    for _ in range(2):
        qtquant("convert", files.model, "-o", tmp_path / "a.cc", "--data", tmp_path, "--report", tmp_path / "r.csv")
    assert len(Session.open(files.model, data={Role.CALIBRATION: tmp_path}).samples(Role.CALIBRATION)) == 16


@pytest.mark.parametrize(
    "names", [["a.npy", "cat/b.PNG", "labels.csv"], ["saved_model.pb", "variables/variables.index", "assets/words"]]
)
def test_the_parts_of_a_source_folder_are_not_overwritten(tmp_path, names):
    for name in (*names, "out.tflite"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    check_destination(tmp_path / "out.tflite", [tmp_path])
    for name in names:
        with pytest.raises(FileError, match="would overwrite the source"):
            check_destination(tmp_path / name, [tmp_path])
