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


def _has_kernel(model):
    from qtquant.passes.finetune.kernels import is_differentiable

    return is_differentiable(model.main, model.main.nodes[-1])


def _check_kernel(model, batch):
    import tensorflow as tf

    from qtquant.passes.finetune.kernels import Call, evaluate

    graph, node = model.main, model.main.nodes[-1]
    values = {name: tensor.array for name, tensor in graph.tensors.items() if tensor.data} | batch
    results = evaluate(Call(graph, node, [tf.constant(values[name]) for name in node.inputs]))
    for ours, expected in zip(results, outputs_of(model, batch), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4, err_msg=node.kind)


def test_each_kernel_computes_what_litert_does():
    cases = [case_for(op, 3) for op in BUILDERS]
    differentiable = [(model, batch) for model, batch in cases if _has_kernel(model)]
    assert len(differentiable) > 45
    for model, batch in differentiable:
        _check_kernel(model, batch)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_depthwise_kernel_may_have_both_a_stride_and_a_dilation(padding):
    net = Net()
    model = net.model(net.depthwise(net.input(1, 12, 12, 4), stride=2, dilation=2, padding=padding))
    _check_kernel(model, random_batch(model, 3))


@pytest.mark.parametrize(
    "build",
    [
        lambda net: net.op("PADV2", net.input(1, 4), [[0, 0], [1, 1]], net.input(name="fill")),
        lambda net: net.op(
            "RESIZE_NEAREST_NEIGHBOR", net.input(1, 4, 4, 2), [7, 7], align_corners=True, half_pixel_centers=True
        ),
    ],
    ids=["computed fill", "both alignments"],
)
def test_training_stops_at_a_form_that_its_kernel_cannot_take(build):
    net = Net()
    assert not _has_kernel(net.model(build(net)))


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


def test_a_reshape_behind_the_softmax_does_not_change_the_loss():
    def first_loss(*, reshaped):
        net = Net()
        shares = net.op("SOFTMAX", net.dense(net.input(1, 16), 4), beta=1.0)
        model = net.model(net.op("RESHAPE", shares, [1, 1, 4]) if reshaped else shares)
        recipe = Recipe(quantize={"weight_bits": 4}, finetune={"epochs": 1, "label_weight": 0.5})
        samples = samples_of(random_batch(model, 64), np.arange(64) % 4)
        curve = product_of(run_pipeline(Source(model), recipe, samples).steps, Training).curve
        return next(point["loss"] for point in curve if "loss" in point)

    assert first_loss(reshaped=True) == pytest.approx(first_loss(reshaped=False))
