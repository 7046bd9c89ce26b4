import pytest

from qtquant.errors import RecipeError
from qtquant.findings import Code
from qtquant.recipe import Recipe
from tests.nets import Net, convert, finding, random_batch, small_cnn


def _limits(conversion, name):
    graph = conversion.file.model.main
    tensor = graph.tensors[next(node.output for node in graph.nodes if node.name == name)]
    return tensor.quantization.limits(tensor.dtype.numpy)


@pytest.mark.parametrize("preset", ["int8", "int8-fast"])
def test_a_rule_sets_the_range_of_its_layer_alone(preset):
    model = small_cnn()
    plain = convert(model, preset, random_batch(model))
    given = convert(model, preset, random_batch(model), layers=[{"match": "pointwise", "range": [-1, 3]}])
    assert _limits(given, "pointwise") == pytest.approx((-1, 3), abs=4 / 255)
    assert _limits(given, "stem") == _limits(plain, "stem")


def test_a_range_is_widened_to_zero_and_at_16_bits_to_both_sides():
    model, rules = small_cnn(), [{"match": "pointwise", "range": [1, 3]}]
    assert _limits(convert(model, "int8-fast", random_batch(model), layers=rules), "pointwise") == pytest.approx((0, 3))
    wide = convert(model, "int16x8", random_batch(model), layers=rules)
    assert _limits(wide, "pointwise") == pytest.approx((-3, 3), abs=1e-3)


def test_layers_that_share_a_grid_get_one_that_holds_both_ranges():
    net = Net()
    x = net.input(1, 8)
    model = net.model(net.op("CONCATENATION", net.dense(x, 4, name="a"), net.dense(x, 4, name="b"), axis=1))
    rules = [{"match": "a", "range": [-2, 1]}, {"match": "b", "range": [-1, 5]}]
    conversion = convert(model, "int8-fast", random_batch(model), layers=rules)
    assert _limits(conversion, "a") == _limits(conversion, "b") == pytest.approx((-2, 5), abs=7 / 255)


@pytest.mark.parametrize("rule", [{"match": "softmax"}, {"match": "softmax", "precision": "float"}])
def test_a_range_that_cannot_be_used_is_said(rule):
    model = small_cnn()
    conversion = convert(model, "int8-fast", random_batch(model), layers=[rule | {"range": [0, 0.5]}])
    assert finding(conversion, Code.SETTING_NOT_HONOURED).layers == (rule["match"],)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"layers": [{"range": [2, 1]}]}, "must end above its start"),
        ({"layers": [{"range": [1]}]}, "range"),
        ({"layers": [{"range": [0, 1]}], "quantize": {"mode": "dynamic"}}, "has no effect"),
    ],
)
def test_a_range_that_makes_no_sense_is_refused(tables, cause):
    with pytest.raises(RecipeError, match=cause):
        Recipe(**tables)


def test_a_range_that_clips_most_values_is_not_mended_away():
    model, rules = small_cnn(), [{"match": "pointwise", "range": [0, 0.05]}]
    conversion = convert(model, "int8", random_batch(model), layers=rules)
    assert _limits(conversion, "pointwise") == pytest.approx((0, 0.05))
