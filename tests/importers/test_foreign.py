"""Files that are refused before TensorFlow is imported."""

import json
import pickle
import zipfile

import h5py
import pytest

from qtquant.bundled import DIGITS
from qtquant.errors import ModelError, UntrustedCodeError
from qtquant.importers import open_source
from tests.nets import save, small_cnn


def _archive(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _hdf5(path, config=None):
    with h5py.File(path, "w") as file:
        file["weights"] = [1.0]
        if config:
            file.attrs["model_config"] = config if isinstance(config, str) else json.dumps(config)


def _sparse_giant(path):
    _hdf5(path, {"class_name": "Sequential"})
    with h5py.File(path, "a") as file:
        file.create_dataset("giant", (10**6, 10**6), "f4", chunks=(1, 1000))


def _linked(path):
    _hdf5(path, {"class_name": "Sequential"})
    with h5py.File(path, "a") as file:
        file["other"] = h5py.ExternalLink("other.h5", "/")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "(No such file|not found|cannot find)"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.mkdir(), "without a saved_model.pb"),
        (lambda path: path.write_text("hello, world"), "not a model that qtquant opens"),
        (lambda path: path.write_bytes(b"\x08\x08\x12\x07pytorch"), "ONNX file is truncated or damaged"),
        (lambda path: path.write_bytes(pickle.dumps({})), "PyTorch.*torch.onnx.export"),
        (lambda path: _archive(path, **{"model/data.pkl": ""}), "PyTorch.*torch.onnx.export"),
        (lambda path: _archive(path, **{"x.npy": ""}), "samples, not a model"),
        (_hdf5, "holds only weights"),
        (lambda path: _hdf5(path, '{"class_name":' + "[" * 200 + "]" * 200 + "}"), "nests deeper"),
        (_sparse_giant, "unpack to more than the limit"),
        (_linked, "weights in other files"),
        (lambda path: path.write_bytes(DIGITS.model.read_bytes()[:9000]), "truncated or damaged"),
        (lambda path: path.write_bytes(save(small_cnn(), path).read_bytes()[:900]), "truncated or damaged"),
    ],
)
def test_it_says_what_the_file_is(tmp_path, make, message):
    make(tmp_path / "model.tflite")
    with pytest.raises(ModelError, match=f"model.tflite: .*{message}"):
        open_source(tmp_path / "model.tflite")


@pytest.mark.parametrize(
    "layer",
    [
        {"class_name": "Lambda", "config": {"name": "mine"}},
        {"class_name": "Thing", "module": "antigravity", "config": {}},
        {"class_name": "function", "module": "keras.utils", "config": "get_file"},
        {"class_name": "function", "module": "builtins", "config": "eval"},
        {"class_name": "TFOpLambda", "config": {"function": "io.write_file"}},
        {"class_name": "TFSMLayer", "module": "keras.layers", "config": {}},
    ],
)
def test_a_description_that_would_run_code_is_refused(tmp_path, layer):
    _hdf5(tmp_path / "a.h5", {"class_name": "Sequential", "config": {"layers": [layer]}})
    with pytest.raises(UntrustedCodeError, match="code"):
        open_source(tmp_path / "a.h5")


def test_the_content_decides_and_not_the_suffix(tmp_path):
    assert open_source(save(small_cnn(), tmp_path / "model.h5")).format == "TFLite"
