"""The inspector's text, as HTML: a page on the model, or on one layer."""

from collections.abc import Sequence
from html import escape

from qtquant.graph import Graph, Node, Op, Tensor
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import multiply_accumulates
from qtquant.graph.operators import operator_of
from qtquant.gui import theme
from qtquant.gui.widgets import font, sentence
from qtquant.importers import Source
from qtquant.measure.costs import Cost, cost_title
from qtquant.measure.figures import COST_FIGURES, LAYER_FIGURES, available_figures, count_text
from qtquant.measure.matching import aliases
from qtquant.measure.run import Run
from qtquant.measure.sizes import open_inputs
from qtquant.passes.records import Note, NoteKind
from qtquant.recipe.support import Shortfall
from qtquant.wording import listed, shape_text, shortened, size_text
from qtquant.workspace.sides import Side, operator_count

_MOST_NOTES = 30
_LONGEST_PORT_NAME = 14
# An option with one of these values does nothing. False equals 0.
_IDLE_VALUES = ("NONE", "FLOAT32", 0, ())

# A caption and a value.
_Row = tuple[str, str]


def model_page(source: Source) -> str:
    model, graph = source.model, source.model.main
    constant_bytes = sum(tensor.nbytes for tensor in graph.tensors.values() if tensor.is_constant)
    macs = sum(multiply_accumulates(graph, node) for node in graph.nodes)
    rows = [
        ("Format", source.format),
        ("Operators", f"{operator_count(model):,}"),
        ("Constants", size_text(constant_bytes)),
        ("MACs", "depend on the open sizes" if open_inputs(graph) else count_text(macs)),
    ]
    if len(model.graphs) > 1:
        rows.append(("Graphs", f"{len(model.graphs)}; the first is shown"))
    parts = [
        _table("Model", rows),
        _table("Inputs", _port_rows(graph, graph.inputs)),
        _table("Outputs", _port_rows(graph, graph.outputs)),
        _paragraphs("Notes", [sentence(finding.text) for finding in source.findings]),
    ]
    return "".join(parts)


def node_page(graph: Graph, node: Node, result: Side | None, selected_as: Sequence[str]) -> str:
    """The page on a node, with the run's notes on it under its own names or those in `selected_as`."""
    run = result.run if result else None
    names = {*selected_as, *aliases(node)}
    notes = _notes_on(names, run)
    cautions = _cautions(node, run, names)
    declined = [text for text in _distinct_texts(notes, NoteKind.DECLINED) if text not in cautions]
    parts = [
        _paragraphs("Warnings", list(map(sentence, cautions))),
        _table("Costs", _cost_rows(node, result) if result and graph is result.model.main else []),
        _paragraphs("Made from", _origin_texts(node)),
        _table("Figures", _figure_rows(graph, node, run)),
        _table("Tensors", _operand_rows(graph, node)),
        _table("Attributes", _rounding_rows(node) if node.op is Op.FAKE_QUANTIZE else _option_rows(node)),
        _paragraphs("Left alone", declined),
        _paragraphs("Done to it", _distinct_texts(notes, NoteKind.CHANGED)),
    ]
    return "".join(parts)


def _heading(title: str) -> str:
    style = f"margin:9px 0 2px 0; color:{theme.quiet().name()}; font-size:{font(larger=0.85).pointSizeF():.1f}pt"
    return f"<p style='{style}'><b>{escape(title.upper())}</b></p>"


def _table(title: str, rows: Sequence[_Row]) -> str:
    if not rows:
        return ""
    left = f"<td style='color:{theme.quiet().name()}; padding-right:8px; white-space:nowrap'>"
    cells = "".join(f"<tr>{left}{_explained(caption)}</td><td>{escape(value)}</td></tr>" for caption, value in rows)
    return f"{_heading(title)}<table width=100%>{cells}</table>"


def _explained(caption: str) -> str:
    """A figure's title has its explanation as a tooltip."""
    explanation = next((figure.explanation for figure in LAYER_FIGURES if figure.title == caption), "")
    return f'<span title="{escape(explanation)}">{escape(caption)}</span>'


def _paragraphs(title: str, texts: Sequence[str]) -> str:
    if not texts:
        return ""
    if len(texts) > _MOST_NOTES:
        texts = [*texts[:_MOST_NOTES], f"{len(texts) - _MOST_NOTES:,} more are in the report."]
    body = "".join(f"<p style='margin:0 0 3px 0'>{escape(text)}</p>" for text in texts)
    return _heading(title) + body


def _tensor_rows(caption: str, tensor: Tensor) -> list[_Row]:
    """A row for the type and shape, and one for the scale and zero point of a quantized tensor."""
    # A line may otherwise break after a question mark, which a word joiner forbids.
    shape = shape_text(tensor.open_shape or tensor.shape).replace("?", "?\N{WORD JOINER}")
    rows = [(caption, f"{tensor.dtype} {shape}")]
    quantization = tensor.quantization
    if quantization and quantization.per_axis:
        rows.append(("", f"scales {quantization.scales.min():.3g} to {quantization.scales.max():.3g}"))
        if quantization.block_size:
            rows.append(("", f"one for each block of {quantization.block_size}"))
    elif quantization:
        sign = "−" if quantization.zero_point >= 0 else "+"
        rows.append(("", f"{quantization.scale:.4g} × (q {sign} {abs(quantization.zero_point)})"))
    return rows


def _port_rows(graph: Graph, names: Sequence[str]) -> list[_Row]:
    rows = []
    for name in names:
        rows += _tensor_rows(shortened(name, _LONGEST_PORT_NAME), graph.tensors[name])
    return rows


def _operand_rows(graph: Graph, node: Node) -> list[_Row]:
    layout = operator_of(node).weights
    roles = {layout.index: "weights", layout.bias: "bias"} if layout else {}
    rows = []
    for index, name in enumerate(node.inputs):
        # An optional input that is left out has no name.
        if name:
            rows += _tensor_rows(roles.get(index, "input"), graph.tensors[name])
    for name in node.outputs:
        rows += _tensor_rows("output", graph.tensors[name])
    return rows


def _origin_texts(node: Node) -> list[str]:
    if not node.origins:
        return ["Nothing in the original; a pass added it."]
    return [listed(node.origins, 8)] if len(node.origins) > 1 else []


def _cost_rows(node: Node, result: Side) -> list[_Row]:
    """The error has a place of its own, above the text."""
    costs = {cost: own for cost, own in result.costs.items() if cost is not Cost.ERROR and own.by_layer.get(node.name)}
    return [(cost_title(cost, own), own.text(own.by_layer[node.name])) for cost, own in costs.items()]


def _figure_rows(graph: Graph, node: Node, run: Run | None) -> list[_Row]:
    """The node's measured figures. Only nodes of the run's final graph have any."""
    if run is None or graph is not run.model.main:
        return []
    layers = [layer for layer in run.layers if layer.name == node.name]
    figures = [figure for figure in available_figures(LAYER_FIGURES, layers) if figure not in COST_FIGURES]
    return [(figure.title, figure.text(layers[0])) for figure in figures]


def _option_rows(node: Node) -> list[_Row]:
    rows = []
    for key, value in node.options.items():
        if not _does_nothing(key, value):
            caption = key.removesuffix("_function").removeprefix("fused_").replace("_", " ")
            rows.append((caption, str(value)))
    return rows


def _does_nothing(key: str, value: object) -> bool:
    if "dilation" in key:
        return value == 1
    # An axis of 0 is an axis like any other.
    return key != "axis" and value in _IDLE_VALUES


def _rounding_rows(node: Node) -> list[_Row]:
    grid = rounding_of(node).grid
    if grid is None:
        return [("limits", "not yet calibrated")]
    low, high, output_low, output_high = ("by channel" if limit.ndim else f"{limit:.4g}" for limit in grid.limits)
    return [("input", f"{low} to {high}"), ("output", f"{output_low} to {output_high}"), ("levels", str(grid.levels))]


def _notes_on(names: set[str], run: Run | None) -> list[Note]:
    if run is None:
        return []
    notes = []
    for record in run.records:
        notes += [note for note in record.notes if names.intersection(note.nodes)]
    return notes


def _distinct_texts(notes: list[Note], kind: NoteKind) -> list[str]:
    return list(dict.fromkeys(note.text for note in notes if note.kind is kind))


def _cautions(node: Node, run: Run | None, names: set[str]) -> list[str]:
    cautions = []
    if node.float_reason:
        cautions.append(f"Stays in float: {node.float_reason}")
    if run and run.recipe and (shortfall := run.measurement.shortfalls.get(node.name)):
        phrase = "has no kernel for it" if shortfall is Shortfall.LACKING else "leaves it to the CPU"
        cautions.append(f"{run.recipe.profile.title} {phrase}")
    if run and not node.float_reason:
        cautions += [
            finding.text for finding in run.findings if len(finding.layers) == 1 and finding.layers[0] in names
        ]
    return cautions
