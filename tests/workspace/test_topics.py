import numpy as np
import pytest

from qtquant.findings import Code, Finding, Remedy, Severity, Subject
from qtquant.importers import Source
from qtquant.measure.costs import Basis, Cost, costs_of_run
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_for, rules_for
from qtquant.session import Detail, Role, Session
from qtquant.workspace.sides import Side
from qtquant.workspace.topics import gathered, run_topics
from tests.nets import random_batch, small_cnn


def test_findings_of_one_kind_are_one_topic_whose_button_mends_them_all():
    def in_float(name):
        remedy = Remedy("Use int8 there", rules=({"match": name, "precision": "int8"},))
        return Finding(Code.LEFT_IN_FLOAT, f"'{name}' stays in float", Subject.layers([name]), (remedy,))

    names = [f"layer{index}" for index in range(74)]
    warning, note = gathered([Finding(Code.TILED, "tiles", severity=Severity.NOTE), *map(in_float, names)])
    assert (len(warning.texts), list(warning.layers), warning.is_warning, note.is_warning) == (74, names, True, False)
    (remedy,) = warning.remedies
    assert [rule.match for rule in Recipe().with_remedy(remedy).layers] == names


def test_the_layers_costs_add_up_to_the_runs_figures():
    model, recipe = small_cnn(), Recipe(device={"board": "nano-33-ble"})
    data = {Role.CALIBRATION: random_batch(model, 24)["x"][:, 0]}
    run = Session(Source(model), recipe, data).convert(Detail.LAYERS)
    costs, measurement = costs_of_run(run), run.measurement
    names = [layer.name for layer in run.layers]
    assert costs[Cost.TIME].of_block(names) == pytest.approx(measurement.device.device_ms, rel=0.02)
    assert costs[Cost.RAM].of_block(names) == measurement.footprint.ram
    assert costs[Cost.BYTES].of_block(names) < measurement.bytes
    assert costs[Cost.ERROR].basis is Basis.OWN_ERROR
    stem = run.layers[0]
    assert -20 * np.log10(costs[Cost.ERROR].by_layer[stem.name] / 100) == pytest.approx(stem.own_sqnr_db)


def test_the_rules_of_many_nodes_are_those_of_each():
    rules = [
        {"match": "stem", "weight_bits": 4},
        {"match": "*", "op": "CONV_2D", "weight_bits": 5, "per_channel": False},
        {"match": "pointwise", "weight_bits": 6},
        {"match": "d?n[s]e", "precision": "float"},
    ]
    rules, nodes = Recipe(layers=rules).layers, small_cnn().main.nodes
    assert [rule.effects for rule in rules_for(rules, nodes)] == [rule_for(rules, node).effects for node in nodes]


def test_an_old_arduino_port_and_a_limit_of_ones_own_are_told_of_before_any_export():
    model, recipe = small_cnn(), Recipe(device={"board": "nano-33-ble", "ram": 1024}, data={"holdout": 0.25})
    session = Session(Source(model), recipe, {Role.CALIBRATION: random_batch(model, 24)["x"][:, 0]})
    run = session.convert(Detail.LAYERS)
    topics = run_topics(Side.of(run), Side(model, run.original))
    offers = [dict(remedy.values) for topic in topics for remedy in topic.remedies]
    assert offers == [
        {"quantize.per_channel_dense": False},
        {"device.ram": -(-run.measurement.footprint.ram // 1024) * 1024},
    ]
