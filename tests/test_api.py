import numpy as np
import pytest

import qtquant
from qtquant.errors import DataError, ModelError
from qtquant.formats.tflite import read_tflite
from qtquant.numerics.arrays import sqnr_between
from qtquant.recipe import Recipe
from tests.nets import Net, outputs_of, random_batch, small_cnn

MODEL = small_cnn()
BATCH = random_batch(MODEL, 96)
LABELS = outputs_of(MODEL, BATCH)[0].argmax(-1).ravel()


def test_compare_gives_the_figures_of_the_written_bytes():
    data = {"x": BATCH["x"], "y": np.where(np.arange(96) < 24, LABELS + 1, LABELS) % 10}
    conversion = qtquant.convert(MODEL, "int4", data)
    original, result = qtquant.compare([MODEL, conversion], data)
    expected, actual = outputs_of(MODEL, BATCH)[0], outputs_of(read_tflite(conversion.content), BATCH)[0]
    assert (original.top1, original.sqnr_db, result.bytes) == (75, None, len(conversion.content))
    assert result.sqnr_db == pytest.approx(sqnr_between(expected, actual), abs=1e-3)
    assert result.agreement == pytest.approx(100 * np.mean(actual.argmax(-1).ravel() == LABELS))


def test_models_that_do_not_correspond_are_refused():
    net = Net()
    with pytest.raises(ModelError, match="takes 1×5"):
        qtquant.compare([MODEL, net.model(net.dense(net.input(1, 5), 10))], BATCH)


def test_what_a_program_may_try_first_works_or_says_what_to_do():
    content = qtquant.convert(MODEL, "float").content
    assert qtquant.convert(content, {"quantize.weight_bits": 4}, (BATCH["x"], LABELS)).recipe == Recipe.preset("int4")
    with pytest.raises(ModelError, match="save it, and pass the file's path"):
        qtquant.convert(object())
    with pytest.raises(DataError, match="gather its samples"):
        qtquant.convert(MODEL, data=iter([]))
