from qtquant.importers import Source
from qtquant.numerics.pareto import pareto_front
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.nets import convert, random_batch, small_cnn

SOURCE = Source(small_cnn())
BATCH = random_batch(SOURCE.model, 96)


def _session(preset, **values):
    return Session(SOURCE, Recipe.preset(preset).with_values(values), {Role.CALIBRATION: BATCH})


def test_the_layer_at_fault_is_found():
    session = _session("int8-fast", layers=[{"match": "pointwise", "weight_bits": 2}])
    run = session.convert(Detail.LAYERS)
    layers, costs = {layer.name: layer for layer in run.layers}, session.rank_layers(run)
    assert min(layers, key=lambda name: layers[name].own_sqnr_db) == "pointwise"
    assert min(costs, key=costs.get) == "pointwise"
    assert layers["conv"].accumulated_sqnr_db < 27 < 33 < layers["conv"].own_sqnr_db
    pointwise = layers["pointwise"]
    assert (pointwise.weight_bits, pointwise.macs, pointwise.bytes) == (2, 12 * 12 * 8 * 8, 32 + 32)


def test_clipping_is_counted():
    def clipped(scale):
        run = _session("tvm", **{"quantize.global_scale": scale}).convert(Detail.LAYERS)
        return next(layer.clipped_percent for layer in run.layers if layer.name == "pointwise")

    assert clipped(0.5) > 2
    assert clipped(64.0) == 0


def test_a_file_without_our_names_is_matched_to_our_layers():
    theirs = Source.of_bytes(convert(SOURCE.model, "int8-fast", BATCH, compress__strip_names=True).file.content)
    run = _session("int8").adopt(theirs)
    names = "stem depthwise pointwise add max_pool_2d conv reshape dense softmax"
    assert [layer.name for layer in run.layers] == names.split()
    assert min(layer.own_sqnr_db for layer in run.layers) > 25
    assert (run.recipe, run.file.content) == (None, theirs.file.content)


def test_the_pareto_front():
    assert pareto_front([(3, 9), (1, 5), (2, 4), (2, 7), (4, 9)]) == [1, 3, 0]
