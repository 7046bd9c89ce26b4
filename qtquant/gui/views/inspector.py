"""All that is known of the selected layer, and its settings."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QTextBrowser

from qtquant.graph import FAKE_QUANTIZE, Graph, Model, Node, Tensor
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.layers import multiply_accumulates, precision_of
from qtquant.graph.operators import operator_of
from qtquant.gui import theme
from qtquant.gui.graph.picture import title_of
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import choice, column, configured, pane, sentence, silenced, tip
from qtquant.measure.figures import LAYER_FIGURES, count_text, measured
from qtquant.measure.matching import aliases
from qtquant.passes.base import NoteKind
from qtquant.recipe.layers import rule_for
from qtquant.recipe.support import LACKING
from qtquant.wording import listed, shape_text, size_text
from qtquant.workspace.document import Change, Document

_MOST_NOTES = 30
PRECISIONS = {"Recipe's": None, "float": "float", "int16": "int16", "int8": "int8"}
WIDTHS = {"Recipe's": None, **{str(bits): bits for bits in range(8, 1, -1)}}


def _section(title: str, rows: Sequence[tuple[str, str]]) -> str:
    quiet = theme.quiet().name()
    cells = "".join(
        f"<tr><td style='color:{quiet}; padding-right:8px'>{escape(key)}</td><td>{escape(value)}</td></tr>"
        for key, value in rows
    )
    return f"<p style='margin:8px 0 2px 0'><b>{escape(title)}</b></p><table>{cells}</table>" if rows else ""


def _paragraphs(title: str, texts: Sequence[str]) -> str:
    body = "".join(f"<p style='margin:0 0 3px 0'>{escape(sentence(text))}</p>" for text in texts[:_MOST_NOTES])
    return f"<p style='margin:8px 0 2px 0'><b>{escape(title)}</b></p>{body}" if texts else ""


def _tensor_rows(role: str, tensor: Tensor) -> Iterator[tuple[str, str]]:
    yield role, f"{tensor.dtype} {shape_text(tensor.open_shape or tensor.shape)}"
    if (parameters := tensor.quantization) and parameters.per_axis:
        yield "", f"scales {parameters.scales.min():.3g} to {parameters.scales.max():.3g}"
    elif parameters:
        yield (
            "",
            f"{parameters.scale:.4g} × (q {'−' if parameters.zero_point >= 0 else '+'} {abs(parameters.zero_point)})",
        )


def _options(node: Node) -> list[tuple[str, str]]:
    if node.op != FAKE_QUANTIZE:
        idle = ("NONE", "FLOAT32", False, ())
        return [
            (key.removesuffix("_function").removeprefix("fused_").replace("_", " "), str(value))
            for key, value in node.options.items()
            if value not in idle and not ("dilation" in key and value == 1)
        ]
    if (grid := rounding_of(node).grid) is None:
        return [("limits", "not yet calibrated")]
    low, high, output_low, output_high = (f"{limit:.4g}" if not limit.ndim else "by channel" for limit in grid.limits)
    return [("input", f"{low} to {high}"), ("output", f"{output_low} to {output_high}"), ("levels", str(grid.levels))]


class Inspector(Pane):
    # Effects for the rules of the selected layers.
    edited = Signal(dict)

    def __init__(self, document: Document) -> None:
        super().__init__(document, Change.RUNS, Change.SELECTION, Change.STEP, Change.RECIPE)
        self.text = configured(QTextBrowser(openLinks=False), accessibleName="Inspector")
        self.precision, self.bits = (
            choice("Precision of the layer", PRECISIONS),
            choice("Weight bits of the layer", WIDTHS),
        )
        self.fusable = configured(QCheckBox("Fusable"), toolTip=tip("Off, no fusion touches this node."))
        form = QFormLayout(verticalSpacing=3)
        form.setContentsMargins(2, 0, 0, 0)
        form.addRow("Precision", self.precision)
        form.addRow("Weight bits", self.bits)
        form.addRow(self.fusable)
        self._controls = pane(form)
        self.setLayout(column((self.text, 1), self._controls, margin=4, spacing=4))
        self.precision.activated.connect(lambda: self._edit(precision=PRECISIONS[self.precision.currentText()]))
        self.bits.activated.connect(lambda: self._edit(weight_bits=WIDTHS[self.bits.currentText()]))
        self.fusable.clicked.connect(lambda checked: self._edit(fusable=None if checked else False))

    def _edit(self, **effects: Any) -> None:
        self.edited.emit(effects)
        self.refresh()

    def refresh(self) -> None:
        found = self.document.focus()
        self._controls.setVisible(bool(found))
        if found is None:
            self.text.setHtml(self._model_page(self.document.source.model) if self.document.source else "")
            return
        graph, node = found
        self.text.setHtml(self._node_page(graph, node))
        rule = rule_for(self.document.recipe.layers, node)
        with silenced(self.precision, self.bits, self.fusable):
            self.precision.setCurrentText(rule.precision or "Recipe's")
            self.bits.setCurrentText(str(rule.weight_bits or "Recipe's"))
            self.fusable.setChecked(rule.fusable is not False)
        self.bits.setEnabled(bool(operator_of(node).weights))

    def _model_page(self, model: Model) -> str:
        graph = model.main
        weights = sum(tensor.nbytes for tensor in graph.tensors.values() if tensor.is_constant)
        macs = sum(multiply_accumulates(graph, node) for node in graph.nodes)
        rows = [
            ("Format", model.format),
            ("Operators", str(len(graph.nodes))),
            ("Constants", size_text(weights)),
            ("MACs", count_text(macs)),
        ]
        rows += [("Graphs", f"{len(model.graphs)}; the first is shown")] * (len(model.graphs) > 1)
        ends = [
            _section(
                title,
                [
                    row
                    for name in names
                    for row in _tensor_rows(name if len(name) < 15 else f"{name[:13]}…", graph.tensors[name])
                ],
            )
            for title, names in (("Inputs", graph.inputs), ("Outputs", graph.outputs))
        ]
        return (
            _section(model.path.name if model.path else "Model", rows)
            + "".join(ends)
            + _paragraphs("Notes", model.remarks)
        )

    def _node_page(self, graph: Graph, node: Node) -> str:
        run, layout = self.document.current, operator_of(node).weights
        roles = {layout.index: "weights", layout.bias: "bias"} if layout else {}
        tensors = [
            row
            for at, name in enumerate(node.inputs)
            if name
            for row in _tensor_rows(roles.get(at, "input"), graph.tensors[name])
        ]
        tensors += [row for name in node.outputs for row in _tensor_rows("output", graph.tensors[name])]
        head = [("Operator", title_of(graph, node)), ("Precision", precision_of(graph, node))]
        head += (
            [("Made from", listed(node.origins, 8))]
            if len(node.origins) > 1
            else [("Made by", "a pass")] * (not node.origins)
        )
        layers = [layer for layer in (run.layers if run and graph is run.model.main else ()) if layer.name == node.name]
        figures = [(figure.title, figure.text(layers[0])) for figure in measured(LAYER_FIGURES, layers)]
        names = {name for names in self.document.selection[-1:] for name in names} | set(aliases(node))
        notes = [note for step in (run.steps if run else ()) for note in step.notes if names.intersection(note.nodes)]
        cautions = [f"Stays in float: {node.float_reason}"] * bool(node.float_reason)
        if run and run.recipe and (shortfall := run.measurement.shortfalls.get(node.name)):
            phrase = "has no kernel for it" if shortfall == LACKING else "leaves it to the CPU"
            cautions.append(f"{run.recipe.profile.title} {phrase}")
        cautions += [
            note.text
            for note in notes
            if note.kind is NoteKind.WARNING and len(note.nodes) == 1 and not node.float_reason
        ]
        told = {
            kind: list(dict.fromkeys(note.text for note in notes if note.kind is kind))
            for kind in (NoteKind.DECLINED, NoteKind.CHANGED)
        }
        return "".join(
            [
                _section(node.name, head),
                _paragraphs("Mind", cautions),
                _section("Figures", figures),
                _section("Tensors", tensors),
                _section("Attributes", _options(node)),
                _paragraphs(
                    "Left alone", [text for text in told[NoteKind.DECLINED] if not text.startswith("Stays in float")]
                ),
                _paragraphs("Done to it", told[NoteKind.CHANGED]),
            ]
        )
