from ai_edge_litert.schema_py_generated import ActivationFunctionType, BuiltinOperator

from qtquant.graph import Activation, Op
from qtquant.graph.expand import OWN_OPERATORS


def _names(enumeration):
    return {name for name in vars(enumeration) if name.isupper()}


def test_every_operator_is_the_schemas_or_our_own():
    assert {op.name for op in Op if op not in OWN_OPERATORS} - _names(BuiltinOperator) == {"UNLISTED"}


def test_the_activations_are_the_schemas():
    assert {activation.name for activation in Activation} == _names(ActivationFunctionType)
