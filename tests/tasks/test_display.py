import numpy as np

from qtquant.numerics.arrays import softmax
from qtquant.tasks.classification import Classification


def test_a_quantized_softmax_over_many_classes_is_shown_as_it_is_and_logits_as_shares():
    task = Classification(outputs=(0,), labelled=False, classes=1000)
    logits = np.random.default_rng(0).normal(0, 2, (1, 1000))
    rounded = np.rint(256 * softmax(logits)) / 256
    assert rounded.sum() < 0.85
    np.testing.assert_array_equal(task.display([rounded], None).scores, rounded[0])
    np.testing.assert_allclose(task.display([logits], None).scores, softmax(logits)[0])
