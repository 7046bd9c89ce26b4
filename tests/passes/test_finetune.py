import numpy as np
import pytest

from qtquant.errors import DataError
from qtquant.findings import Code
from qtquant.importers import Source
from qtquant.passes.identifiers import PassId
from qtquant.passes.pipeline import run_pipeline
from qtquant.passes.records import NoteKind, Training, product_of
from qtquant.progress import Progress, Stopped
from qtquant.recipe import Recipe
from qtquant.session import Session
from tests.nets import (
    Net,
    changes,
    convert,
    finding,
    outputs_of,
    random_batch,
    samples_of,
    small_cnn,
    sqnr,
    step_of,
    weights_named,
)
from tests.operator_cases import BUILDERS, case_for

MODEL = small_cnn()
SOURCE = Source(MODEL)
BATCH, UNSEEN = random_batch(MODEL, 1024), random_batch(MODEL, 128, seed=2)
NEAREST = {"quantize__weight_bits": 2, "quantize__compensate_rounding": False}


def test_each_kernel_computes_what_litert_does():
    import tensorflow as tf

    from qtquant.passes.finetune.kernels import Call, evaluate, is_differentiable

    checked = 0
    for op in BUILDERS:
        model, batch = case_for(op, 3)
        graph, node = model.main, model.main.nodes[-1]
        if is_differentiable(graph, node):
            values = {name: tensor.array for name, tensor in graph.tensors.items() if tensor.data} | batch
            results = evaluate(Call(graph, node, [tf.constant(values[name]) for name in node.inputs]))
            for ours, expected in zip(results, outputs_of(model, batch), strict=True):
                np.testing.assert_allclose(ours, expected, atol=1e-4, err_msg=op)
            checked += 1
    assert checked > 45


def test_training_recovers_accuracy_and_the_mask_and_codebook_hold():
    values = NEAREST | {
        # At 2 bits, what ten epochs gain hangs on the processor's rounding.
        "quantize__weight_bits": 4,
        "finetune__learning_rate": 0.015,
        "layers": [{"match": "dense", "sparsity": 0.5, "clusters": 6}],
    }
    start, tuned = (convert(MODEL, "int8", BATCH, finetune__epochs=epochs, **values) for epochs in (0, 10))
    assert sqnr(MODEL, tuned, UNSEEN) > sqnr(MODEL, start, UNSEEN) + 1
    before, after = (weights_named(conversion.model, "dense").array for conversion in (start, tuned))
    assert not after[before == 0].any()
    assert set(after.flat) <= set(before.flat)
    assert set(weights_named(tuned.model, "conv").array.flat) == set(range(-7, 8))
    noise = [point["noise"] for point in product_of(tuned.steps, Training).curve if "noise" in point]
    assert (noise[0], noise[-1], sorted(noise)) == (0, 1, noise)


def test_it_never_returns_a_worse_state():
    tuned = convert(
        MODEL, "int8", random_batch(MODEL, 64), finetune__epochs=1, finetune__learning_rate=10.0, finetune__batch_size=4
    )
    assert tuned.file.content == convert(MODEL, "int8", random_batch(MODEL, 64)).file.content
    assert "did not beat" in finding(tuned, Code.TRAINING_NO_GAIN).text


def test_stop_keeps_the_best_state_so_far():
    class Impatient(Progress):
        steps = 0

        def plot(self, **values):
            self.steps = values["step"]

        def advance(self, done, total):
            if self.steps >= 60:
                raise Stopped

        def carry_on(self):
            self.steps = 0

    recipe = Recipe(
        quantize={"weight_bits": 2, "compensate_rounding": False}, finetune={"epochs": 12, "noise_finish": 0.0}
    )
    labels = outputs_of(MODEL, BATCH)[0].argmax(-1).ravel()
    tuned = run_pipeline(SOURCE, recipe, samples_of(BATCH, labels), progress=Impatient())
    assert "was stopped" in finding(tuned, Code.TRAINING_INCOMPLETE).text
    assert "held-back loss from" in changes(tuned)


def test_what_follows_an_operator_without_a_gradient_is_still_tuned():
    net = Net()
    x = net.op("ROUND", net.dense(net.input(1, 16), 32, name="before"))
    model = net.model(net.dense(net.dense(x, 32, activation="RELU", name="after"), 4))
    tuned = convert(model, "int8", random_batch(model, 512), finetune__epochs=4, **NEAREST)
    assert "cannot pass through ROUND 'round', so 1 layer" in finding(tuned, Code.TRAINING_INCOMPLETE).text
    step = step_of(tuned, PassId.FINETUNE)
    assert {note.nodes[0] for note in step.notes_of(NoteKind.CHANGED)} == {"after", "dense"}


def test_it_needs_real_samples():
    with pytest.raises(DataError, match="training needs real samples"):
        Session(SOURCE, Recipe(finetune={"epochs": 1}, data={"random": 32})).convert()
