"""Every model of the corpus, through every preset and on every kernel set."""

import numpy as np
import pytest

from qtquant.backends.executor import Slice
from qtquant.backends.interpreter import KERNEL_SETS, Interpreter
from qtquant.data import load_samples, random_samples
from qtquant.errors import ModelError, RunError
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.importers import open_source
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe import Recipe
from qtquant.recipe.recipe import PRESETS
from tests.conftest import CORPUS
from tests.nets import convert

FILES = sorted(CORPUS.glob("*/*.tflite")) or [CORPUS / "absent.tflite"]
# They take long, so they get one preset for each kind of kernel.
PRESETS_FOR_WHOLE_MODELS = ("int4", "int16x8", "dynamic-int4", "weight-only")
EIGHT_BIT_PRESETS = ("int8", "int8-fast", "int16x8", "dynamic", "weight-only")
KEEP_QUANTIZED_STATE = ("okay_nabu", "trained_lstm_int8")
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def _batch(path, model, count):
    if path.stem == "single_slice":
        data = {"begin": [[0, 1, 1]] * count, "size": [[1, 2, 3]] * count}
        data["input_tensor"] = np.random.default_rng(0).random((count, 1, 4, 4))
        return load_samples(data, model, Recipe().data).read(np.arange(count))
    return random_samples(model, Recipe().data, count).read(np.arange(count))


def _outputs(model, batch, kernels):
    return [
        values for index in model.entries for values in Slice(model, graph=index, kernels=kernels).run(batch).values()
    ]


def _where_it_runs(model, batch):
    found = {}
    for kernels in KERNEL_SETS:
        try:
            found[kernels] = _outputs(model, batch, kernels)
        except RunError:
            continue
    return found


@every_file
def test_it_is_written_back_unchanged(corpus, path):
    model = open_source(path).model
    content = write_tflite(model)
    copy = read_tflite(content)
    assert (copy.signatures, copy.metadata, copy.attachments) == (model.signatures, model.metadata, model.attachments)
    for graph, other in zip(model.graphs, copy.graphs, strict=True):
        assert (graph.inputs, graph.outputs) == (other.inputs, other.outputs)
        assert [(node.kind, node.inputs) for node in graph.nodes] == [(node.kind, node.inputs) for node in other.nodes]
    if "vela" not in path.stem:
        first, second = Interpreter(path.read_bytes()), Interpreter(content)
        batch = _batch(path, model, 1)
        inputs = [batch[name][0].astype(model.main.tensors[name].dtype.numpy) for name in model.main.inputs]
        np.testing.assert_equal(second.run(inputs), first.run(inputs))


@every_file
def test_it_converts_under_each_kind_of_preset(corpus, path):
    model = open_source(path).model
    if "vela" in path.stem:
        with pytest.raises(ModelError, match="compiled by Vela"):
            convert(model)
        return
    if path.stem in KEEP_QUANTIZED_STATE:
        with pytest.raises(ModelError, match="cannot be taken back to float"):
            convert(model)
        return
    small = path.parent.name == "operators"
    batch = _batch(path, model, 32 if small else 2)
    trial = {name: values[: 8 if small else 1] for name, values in batch.items()}
    expected = _where_it_runs(model, trial)
    for preset in PRESETS if small else PRESETS_FOR_WHOLE_MODELS:
        result = read_tflite(convert(model, preset, batch).file.content)
        assert [result.main.tensors[name].file_name for name in (*result.main.inputs, *result.main.outputs)] == [
            model.main.tensors[name].file_name for name in (*model.main.inputs, *model.main.outputs)
        ]
        # The reference kernels refuse blocks.
        kernel_sets = [kernels for kernels in expected if (preset, kernels) != ("dynamic-int4", "reference")]
        actual = {kernels: _outputs(result, trial, kernels) for kernels in kernel_sets}
        for kernels, outputs in actual.items():
            for ours, first, source in zip(outputs, next(iter(actual.values())), expected[kernels], strict=True):
                assert ours.shape == source.shape
                if source.dtype.kind == "f" and small:
                    # Kernel sets break ties differently, which moves a value by a step.
                    assert sqnr_between(first, ours) > 20, (preset, kernels)
                    if preset in EIGHT_BIT_PRESETS and path.stem.startswith("single"):
                        assert sqnr_between(source, ours) > 25, (preset, kernels)
