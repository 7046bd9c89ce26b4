"""The selected layer: what it costs, its precision, and all else that is known of it."""

from typing import Any

from PySide6.QtWidgets import QTextBrowser

from qtquant.graph import Graph, Node
from qtquant.graph.operators import operator_of
from qtquant.gui import theme
from qtquant.gui.graph.styles import precision_style
from qtquant.gui.graph.titles import title_of
from qtquant.gui.layouts import Look, as_card, column, pane, row
from qtquant.gui.precision import ACTIVATIONS, WEIGHTS
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.views.inspector_pages import model_page, node_page
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import Choice, Label, caption, command_button, configured, font, heading
from qtquant.measure.costs import Basis, Cost
from qtquant.recipe.layers import rules_for
from qtquant.wording import counted
from qtquant.workspace.document import Change

_MIXED = "mixed"


class Inspector(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS, Change.SELECTION, Change.STEP, Change.RECIPE)
        self.title, self.subtitle = heading(), Label(tone=Tone.QUIET)
        self.error, self._error_note = Label(bold=True, larger=1.6), Label(tone=Tone.QUIET, wrap=True, larger=0.95)
        self._rank_button = command_button(services.commands["rank"], "Measure it at the outputs", Look.LINK)
        self._error = pane(
            column(row(self.error, (self._error_note, 1), spacing=8), row(self._rank_button, None), spacing=0)
        )
        self.precision = Choice("Precision of the layer", characters=8)
        self.bits = Choice("Weight bits of the layer", characters=8)
        self._controls = pane(column(caption("Precision in the next run"), self.precision, self.bits, spacing=4))
        self.text = configured(QTextBrowser(openLinks=False), accessibleName="Inspector")
        self.text.document().setDocumentMargin(0)
        as_card(
            self, column(self.title, self.subtitle, spacing=2), self._error, self._controls, (self.text, 1), spacing=8
        )
        self.setMinimumWidth(theme.lines(14))
        self.precision.activated.connect(lambda: self._edit("precision", self.precision.value))
        self.bits.activated.connect(lambda: self._edit("weight_bits", self.bits.value))

    def _edit(self, key: str, value: Any) -> None:
        if value != _MIXED:
            self.services.edits.set_layers({key: value})
        # A refused edit changes no recipe, and the controls must still go back.
        self.invalidate()

    def refresh(self) -> None:
        document = self.document
        assert document.opened is not None
        focus, nodes = document.focus(), document.selected_nodes()
        self._controls.setVisible(focus is not None)
        self._show_error()
        if focus is None:
            self.title.say(document.opened.source.name)
            self.subtitle.say("Click a layer to inspect it")
            self.text.setHtml(model_page(document.opened.source))
            return
        self._show_rules(nodes)
        if len(nodes) > 1:
            self.title.say(counted(len(nodes), "layer"))
            self.subtitle.say(f"{nodes[0].name} … {nodes[-1].name}")
            self.text.clear()
        else:
            self._show_node(*focus)

    def _show_node(self, graph: Graph, node: Node) -> None:
        self.title.say(node.name)
        self.subtitle.say(f"{title_of(graph, node)} · {precision_style(graph, node).tag}")
        self.text.setHtml(node_page(graph, node, self.document.sides()[1], selected_as=self.document.selection[-1]))

    def _show_error(self) -> None:
        _, side = self.document.sides()
        errors = side.costs.get(Cost.ERROR) if side and not self.document.step else None
        nodes = self.document.selected_in(side.model) if side else []
        value = errors.of_block(node.name for node in nodes) if errors else None
        self._error.setVisible(value is not None)
        if errors is None or value is None:
            return
        is_ranked = errors.basis is Basis.OUTPUT_SHARE
        note = "of the error at the outputs" if is_ranked else "error in its own result"
        self._rank_button.setVisible(not is_ranked)
        # Only the effect at the outputs deserves a headline.
        self.error.setFont(font(bold=True, larger=1.6 if is_ranked else 1))
        if len(nodes) == 1 and value and value == max(errors.by_layer.values()):
            note += "; the most"
        self.error.say(errors.text(value), explanation=errors.basis.value)
        self._error_note.say(note)

    def _show_rules(self, nodes: list[Node]) -> None:
        quantize, rules = self.document.recipe.quantize, rules_for(self.document.recipe.layers, nodes)
        activations = f"{quantize.activation_bits}-bit" if quantize.mode == "integer" else "float"
        weights = f"{quantize.weight_bits}-bit" if quantize.has_integer_weights else "float"
        _offer(
            self.precision,
            {None: f"Preset: {activations} activations", **ACTIVATIONS},
            {rule.precision for rule in rules},
        )
        _offer(self.bits, {None: f"Preset: {weights} weights", **WEIGHTS}, {rule.weight_bits for rule in rules})
        self.bits.setVisible(any(operator_of(node).weights for node in nodes))


def _offer(box: Choice, titles: dict[Any, str], values: set[Any]) -> None:
    if len(values) > 1:
        box.offer({_MIXED: "Mixed", **titles})
    else:
        box.offer(titles, next(iter(values), None))
