"""The check of an import, on untrained models whose outputs are all but zero or all alike."""

import keras
import numpy as np
import pytest

import qtquant
from qtquant.errors import ModelError
from qtquant.findings import Code
from qtquant.importers.check import check_import


def _opened(path, activation, kernel):
    source = keras.Sequential([keras.Input((6,)), keras.layers.Dense(5, activation, use_bias=False)])
    source.set_weights([kernel])
    source.save(path)
    return qtquant.load(path)


@pytest.mark.parametrize(("activation", "size"), [(None, 1e-9), ("softmax", 1e-3), ("softmax", 1e-9)])
def test_faint_outputs_tell_a_right_import_from_a_wrong_one(tmp_path, activation, size):
    kernels = np.random.default_rng(0).standard_normal((2, 6, 5)) * size
    right, other = (_opened(tmp_path / f"{index}.keras", activation, kernels[index]) for index in range(2))
    assert right.findings == ()
    with pytest.raises(ModelError, match="differs from the source's"):
        check_import(other.model, right.framework, right.path)


def test_outputs_that_tell_nothing_leave_the_import_unchecked(tmp_path):
    opened = _opened(tmp_path / "a.keras", "relu", -np.ones((6, 5)))
    assert [finding.code for finding in opened.findings] == [Code.IMPORT_UNCHECKED]
