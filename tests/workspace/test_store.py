import gc

import numpy as np
import pytest

from qtquant.errors import FileError
from qtquant.graph import Constant
from qtquant.process.worker import Worker
from qtquant.workspace.store import Store
from tests.nets import Net, weights_named
from tests.process import jobs

WEIGHT_BYTES = 4 * 100 * 100


def _model(seed=0):
    net = Net(seed)
    return net.model(net.dense(net.input(1, 100), 100))


def _bytes_in(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_only_names_cross_and_a_model_keeps_its_identity(tmp_path):
    store, model = Store(tmp_path), _model()
    weights = Constant(np.arange(100_000, dtype=np.float32))
    assert len(store.dumps((weights, model))) < 500
    with Worker(store) as worker:
        returned, same = worker.run(jobs.echo, (weights, model))
    assert same is model
    np.testing.assert_array_equal(returned.array, weights.array)


def test_another_process_reads_the_same_values(tmp_path):
    model = _model()
    copy = Store(tmp_path).loads(Store(tmp_path).dumps(model))
    assert copy.main.nodes == model.main.nodes
    np.testing.assert_array_equal(weights_named(copy, "dense").array, weights_named(model, "dense").array)


def test_what_the_window_let_go_is_freed_and_a_worker_can_send_it_again(tmp_path):
    window, worker = Store(tmp_path), Store(tmp_path)
    first, second = _model(1), _model(2)
    kept, dropped = (window.loads(worker.dumps(model)) for model in (first, second))
    window.free_unused()
    assert _bytes_in(tmp_path) > 2 * WEIGHT_BYTES
    del dropped
    gc.collect()
    window.free_unused()
    assert WEIGHT_BYTES < _bytes_in(tmp_path) < 1.2 * WEIGHT_BYTES
    for copy, model in ((kept, first), (window.loads(worker.dumps(second)), second)):
        np.testing.assert_array_equal(weights_named(copy, "dense").array, weights_named(model, "dense").array)


def test_a_file_stays_while_any_equal_constant_needs_it(tmp_path):
    window, model, twin = Store(tmp_path), _model(), _model()
    window.dumps((model, twin))
    del twin
    gc.collect()
    window.free_unused()
    copy = Store(tmp_path).loads(window.dumps(model))
    np.testing.assert_array_equal(weights_named(copy, "dense").array, weights_named(model, "dense").array)


def test_a_folder_that_was_emptied_gives_a_clear_error(tmp_path):
    copy = Store(tmp_path).loads(Store(tmp_path).dumps(_model()))
    for path in tmp_path.iterdir():
        path.unlink()
    with pytest.raises(FileError, match="weights are gone"):
        weights_named(copy, "dense").real_values()
