"""Damaged and hostile files: a clear error or success, and never anything else."""

import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder
from PIL import Image

from qtquant.data import load_samples
from qtquant.errors import ModelError, QtquantError
from qtquant.export.summary import Summary
from qtquant.formats import limits
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.graph import Signature
from qtquant.importers import Source
from qtquant.recipe import Recipe
from tests.fuzz.mutations import mutations
from tests.nets import Net, convert, random_batch


def _tiny():
    net = Net()
    model = net.model(net.op("SOFTMAX", net.conv(net.input(1, 2, 2, 1), 2, 1), beta=1.0))
    return replace(model, signatures=(Signature("key", 0, {"in": 0}, {"out": 0}),), attachments={"labels.txt": b"a\nb"})


def test_a_mutated_model():
    model, refused = _tiny(), 0
    for content in mutations(convert(model, "int8", random_batch(model)).file.content, 1500):
        try:
            Summary.of(Source.of_bytes(content))
        except ModelError:
            refused += 1
    assert 300 < refused < 1500


def test_computed_weights_of_unknown_shape_count_no_work():
    net = Net()
    model = net.model(net.op("FULLY_CONNECTED", net.input(1, 4), net.input(3, 4)))
    weights = model.main.tensors[model.main.inputs[1]]
    graph = replace(model.main, tensors={**model.main.tensors, weights.name: replace(weights, shape=())})
    assert Summary.of(Source.of_bytes(write_tflite(model))).macs == 12
    assert Summary.of(Source.of_bytes(write_tflite(model.with_graph(0, graph)))).macs == 0


def _saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npz", _saved(lambda file: np.savez(file, x=np.ones((3, 2, 2, 1)), y=[0, 1, 0]))),
        ("a.npz", _saved(lambda file: np.savez_compressed(file, x=np.ones((3, 2, 2, 1))))),
        ("a.npy", _saved(lambda file: np.save(file, np.ones((3, 2, 2, 1), np.uint8)))),
        ("a.csv", b'a;b;c;d;label\n1,5;2;"3";4;cat\n5;6;7;8e1;dog\n'),
        ("folder/a.png", _saved(lambda file: Image.new("P", (4, 4)).save(file, "PNG"))),
    ],
    ids=["npz", "compressed", "npy", "csv", "png"],
)
def test_mutated_samples(tmp_path, name, content):
    model, path, refused = _tiny(), tmp_path / name, 0
    path.parent.mkdir(exist_ok=True)
    for changed in mutations(content, 400):
        path.write_bytes(changed)
        try:
            load_samples(tmp_path / name.partition("/")[0], model, Recipe().data)
        except QtquantError:
            refused += 1
    assert 40 < refused < 400


def test_a_mutated_recipe(tmp_path):
    survivors = []
    for content in mutations(Recipe(layers=[{"quantizer": "ternary(alpha='auto')"}]).to_toml().encode(), 600):
        (tmp_path / "a.toml").write_bytes(content)
        with contextlib.suppress(QtquantError):
            survivors.append(Recipe.load(tmp_path / "a.toml"))
    assert all(Recipe.from_toml(recipe.to_toml()) == recipe for recipe in survivors)
    assert len(survivors) < 300


def test_a_small_file_that_claims_a_huge_tensor():
    graph = _tiny().main
    huge = replace(graph, tensors={**graph.tensors, "x": replace(graph.tensors["x"], shape=(1, 10**6, 10**6, 1))})
    with pytest.raises(ModelError, match=r"over the limit of 2\.0 GiB"):
        read_tflite(write_tflite(_tiny().with_graph(0, huge)))


def test_bytes_that_only_look_like_an_archive_are_none():
    model = replace(_tiny(), attachments={}, metadata={"chance": b"PK\x05\x06" + bytes(range(1, 40))})
    assert read_tflite(write_tflite(model)).metadata == model.metadata


def test_a_damaged_archive_is_refused():
    with pytest.raises(ModelError, match="truncated or damaged"):
        read_tflite(write_tflite(_tiny()).replace(b"PK\x01\x02", b"lost"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: setattr(file.operatorCodes[0], "builtinCode", 9000), "unknown operator 9000.*newer LiteRT"),
        (lambda file: setattr(file.subgraphs[0].tensors[0], "type", 99), "unknown tensor type 99.*newer LiteRT"),
        (lambda file: setattr(file, "externalBuffers", [schema.ExternalBufferT()]), "weights in another file"),
    ],
    ids=["operator", "type", "external weights"],
)
def test_a_sound_file_that_cannot_be_read_says_why(change, message):
    file = schema.ModelT.InitFromPackedBuf(write_tflite(_tiny()), 0)
    change(file)
    builder = Builder(0)
    builder.Finish(file.Pack(builder), b"TFL3")
    with pytest.raises(ModelError, match=message):
        read_tflite(bytes(builder.Output()))


def test_a_cycle():
    graph = _tiny().main
    looped = replace(graph, nodes=(graph.nodes[0].with_input(0, "softmax"), graph.nodes[1]))
    with pytest.raises(ModelError, match="a cycle"):
        read_tflite(write_tflite(_tiny().with_graph(0, looped)))


@pytest.mark.parametrize(
    ("limit", "message"), [("NODES", "operators"), ("TENSORS", "tensors"), ("ATTACHED_BYTES", "attached files")]
)
def test_each_limit_is_enforced(monkeypatch, limit, message):
    content = write_tflite(_tiny())
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(ModelError, match=message):
        read_tflite(content)
