"""Going through an ONNX graph node by node, into its branches and functions."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, checker

from qtquant.formats import limits
from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.value import Value
from qtquant.importers.onnx import operators
from qtquant.importers.onnx.call import Call, Entry
from qtquant.importers.onnx.dispatch import can_fold, checked_definition, folded, is_standard, settled, translated
from qtquant.importers.onnx.functions import has_standard_body, standard_body
from qtquant.importers.onnx.graphs import (
    domain_of,
    fed_inputs,
    names_read,
    needed_nodes,
    stored_constants,
    subgraphs,
    versions_of,
)
from qtquant.importers.onnx.learned_scales import LearnedScales
from qtquant.importers.onnx.names import LayerNames
from qtquant.importers.onnx.refusals import NodeMisfit, Refusal, Refused
from qtquant.importers.onnx.scope import Lost, Scope
from qtquant.importers.onnx.spellings import spelled_gelu
from qtquant.importers.onnx.switches import Switch, chosen, deciding_input
from qtquant.importers.onnx.tensors import array_of, attribute_value

_Results: TypeAlias = Sequence[Entry | Lost]
# How NumPy and ONNX's checker say that shapes or attributes contradict each other.
_CONTRADICTIONS = (ValueError, LookupError, ArithmeticError, checker.ValidationError)


class Walker:
    """It goes on past a node that it cannot convert, so that all of those are named at once."""

    def __init__(self, model: ModelProto, builder: Builder, *, unroll: bool) -> None:
        self.learned_scales = LearnedScales()
        self.switches: list[Switch] = []
        self.unrolled: dict[str, int] = {}
        self._model, self._builder, self._unroll = model, builder, unroll
        self._functions = {
            (function.domain, function.name, function.overload): function for function in model.functions
        }
        self._refusals: list[Refusal] = []
        self._count = 0

    def walk(self, inputs: Mapping[str, Entry]) -> list[Entry]:
        """The model's outputs. Raises `Refused` or `Misfit`."""
        scope = Scope(versions_of(self._model.opset_import))
        scope.entries.update(inputs)
        try:
            results = self._graph(self._model.graph, scope)
        except Misfit:
            if not self._refusals:
                raise
        if self._refusals:
            raise Refused(self._refusals)
        return [result for result in results if not isinstance(result, Lost)]

    def _graph(self, graph: GraphProto, scope: Scope) -> _Results:
        for name, tensor in stored_constants(graph).items():
            try:
                scope.entries[name] = array_of(tensor)
            except Unsupported as reason:
                scope.entries[name] = Lost.RESULT
                self._refusals.append(Refusal("Constant", name, str(reason)))
            except (ValueError, TypeError) as error:
                raise NodeMisfit(f"the values of '{name}' do not have its type and shape") from error
        return self._nodes(graph.node, [output.name for output in graph.output], scope)

    def _nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> _Results:
        needed, names = needed_nodes(nodes, outputs), LayerNames(nodes, scope.outer_names)
        read = {*outputs, *(name for node in needed for name in names_read(node))}
        for node in map(scope.resolved, needed):
            self._count += 1
            if self._count > limits.NODES:
                raise NodeMisfit(f"with its functions written out, it is over the limit of {limits.NODES:,} operators")
            self._builder.layer = names.layer_of(node, self._count, scope.caller)
            scope.producers.update(dict.fromkeys(node.output, node))
            for name, result in zip(node.output, self._named_on_failure(node, scope, read), strict=False):
                scope.entries[name] = result if isinstance(result, Lost) else settled(result)
        return [scope.output(name) for name in outputs]

    def _named_on_failure(self, node: NodeProto, scope: Scope, read: Collection[str]) -> _Results:
        name = node.name or self._builder.layer.name
        try:
            return self._node(node, scope, read)
        except Unsupported as reason:
            self._refusals.append(Refusal(node.op_type, name, str(reason)))
            return [Lost.RESULT] * len(node.output)
        except NodeMisfit:
            raise
        except Misfit as error:
            raise NodeMisfit(f"{node.op_type} '{name}' {error}") from error
        except _CONTRADICTIONS as error:
            cause = str(error).strip().partition("\n")[0]
            raise NodeMisfit(f"{node.op_type} '{name}' is not valid ({cause})") from error

    def _node(self, node: NodeProto, scope: Scope, read: Collection[str]) -> _Results:
        given = [scope[name] for name in node.input]
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._function(function, node, scope, given)
        translate = operators.TRANSLATORS.get(domain_of(node), {}).get(node.op_type)
        is_branch = is_standard(node) and node.op_type == "If"
        has_body = is_standard(node) and node.op_type not in operators.REASONS and has_standard_body(node.op_type)
        entries = [entry for entry in given if not isinstance(entry, Lost)]
        if len(entries) < len(given) and (translate or is_branch or has_body):
            for graph in subgraphs(node):
                self._graph(graph, scope.for_branch())
            return [Lost.RESULT] * len(node.output)
        folds = can_fold(node, given) and node.op_type not in operators.FOLD_THEMSELVES
        if not (folds or translate or is_branch or has_body):
            raise Unsupported(operators.why_unsupported(node))
        call = self._call(node, scope, entries, read)
        if folds and (results := folded(node, call)):
            return results
        if translate:
            return [gelu] if (gelu := spelled_gelu(node, scope)) else translated(translate, call)
        if is_branch:
            return self._branch(call, node, scope)
        if has_body:
            return self._standard_function(call, node, scope)
        raise Unsupported(operators.why_unsupported(node))

    def _call(self, node: NodeProto, scope: Scope, entries: Sequence[Entry | None], read: Collection[str]) -> Call:
        return Call(
            builder=self._builder,
            op_type=node.op_type,
            definition=checked_definition(node, scope),
            entries=entries,
            input_names=[scope.outer_name(name) for name in node.input],
            attributes={attribute.name: attribute_value(attribute) for attribute in node.attribute},
            is_read=[name in read for name in node.output],
            learned_scales=self.learned_scales,
            unroll=self._unroll,
            unrolled=self.unrolled,
        )

    def _branch(self, call: Call, node: NodeProto, scope: Scope) -> _Results:
        """Where the condition is computed, both branches run, and it chooses between their results."""
        condition, branches = call.operand(), {True: call["then_branch"], False: call["else_branch"]}
        if not isinstance(condition, Value):
            return self._graph(branches[bool(condition.item())], scope.for_branch())
        layer, results, misfits = self._builder.layer, {}, []
        for outcome, graph in branches.items():
            refused = len(self._refusals)
            try:
                results[outcome] = self._graph(graph, scope.for_branch())
            except Misfit as misfit:
                del self._refusals[refused:]
                misfits.append(misfit)
        self._builder.layer = layer
        if not misfits:
            return [chosen(condition, *pair) for pair in zip(results[True], results[False], strict=True)]
        deciding = deciding_input(node, scope, [declared.name for declared in fed_inputs(self._model.graph)])
        if not results or deciding is None:
            raise misfits[0]
        ((outcome, only),) = results.items()
        self.switches.append(Switch(node.name or layer.name, *deciding, outcome, str(misfits[0])))
        return only

    def _standard_function(self, call: Call, node: NodeProto, scope: Scope) -> _Results:
        """The user knows nothing of its parts, so their faults are told as its own."""
        refused = len(self._refusals)
        results = self._function(standard_body(node, scope.opsets[""], call.entries), node, scope, call.entries)
        if inner := self._refusals[refused:]:
            del self._refusals[refused:]
            raise Unsupported(f"is defined through {inner[0].op_type}, which {inner[0].reason}")
        return results

    def _function(
        self, function: FunctionProto, node: NodeProto, scope: Scope, arguments: Sequence[Entry | Lost | None]
    ) -> _Results:
        if scope.depth >= limits.FUNCTION_DEPTH:
            raise Misfit(f"calls itself, or other functions to a depth of more than {limits.FUNCTION_DEPTH}")
        if len(node.output) > len(function.output):
            raise Misfit("has more outputs than its definition")
        wanted = [inner for inner, outer in zip(function.output, node.output, strict=False) if outer]
        body = scope.for_body(function, node, arguments, self._builder.layer)
        results = iter(self._nodes(function.node, wanted, body))
        return [next(results) if name else Lost.RESULT for name in node.output]
