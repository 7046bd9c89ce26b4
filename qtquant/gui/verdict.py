"""The strip above every page: the verdict with what would change it, or before a run, what to do next."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from qtquant.findings import Code
from qtquant.gui import theme
from qtquant.gui.grades import GRADE_TONES
from qtquant.gui.layouts import Look, clear, column, pane, row
from qtquant.gui.page import Page
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.views.topics import topic_buttons
from qtquant.gui.widgets import Label, button, command_button, tip
from qtquant.measure.output_figures import at_outputs
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade
from qtquant.wording import capitalized, counted, size_text
from qtquant.workspace.document import Change
from qtquant.workspace.preprocessing import Suitability, suitability
from qtquant.workspace.sides import Side
from qtquant.workspace.standing import (
    caveat_of,
    flash_bytes,
    headline,
    is_for_other_device,
    points_text,
    same_score,
    score_title,
)
from qtquant.workspace.topics import finding_topics, gathered, verdict_topic


class VerdictBar(QWidget):
    def __init__(self, services: Services) -> None:
        super().__init__(accessibleName="Verdict")
        self._services, self._document = services, services.document
        self._tone = Tone.LINK
        self._in_full = False
        self.headline = Label(bold=True, larger=1.1)
        self.sentence = Label(wrap=True)
        self.sentence.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._figures, self._buttons = row(spacing=16), row()
        texts = column(row(self.headline, self._figures, None, spacing=20), self.sentence, spacing=3)
        self.setLayout(row(4, (texts, 1), self._buttons, margin=(12, 6), spacing=10))
        self.setMinimumHeight(theme.lines(2.75))
        self._document.listen(self._refresh, Change.SOURCE, Change.RUNS, Change.DATA, Change.RECIPE)
        services.editor.validity_changed.connect(self._refresh)

    def show_in_full(self, in_full: bool) -> None:
        """With the verdict's whole sentence in place of its main figures."""
        if in_full != self._in_full:
            self._in_full = in_full
            self._refresh()

    def _refresh(self) -> None:
        clear(self._figures)
        clear(self._buttons)
        if self._document.current:
            self._show_verdict(self._document.current)
        elif self._document.opened:
            self._show_next_step()
        self.update()

    def _show_next_step(self) -> None:
        document, commands = self._document, self._services.commands
        assert document.opened is not None
        self._tone = Tone.LINK
        if document.opened.source.model.is_compiled:
            title, text = "This model is already compiled", "It can be looked at, but not converted."
        elif not self._services.editor.is_valid:
            title, text = "Check the settings", "One of them is not valid. The reason stands above Run."
            self._tone = Tone.WARNING
        elif not document.data:
            title = "Next, add samples"
            text = "100 to 200 of them set the ranges, and show whether it still does its job."
            self._buttons.addWidget(command_button(commands["calibration"], look=Look.PRIMARY))
        elif suitability(document) is Suitability.DOUBTED:
            title, text = "Check the preprocessing", "The samples do not suit the model as they are fed now."
            self._tone = Tone.WARNING
        else:
            title, text = "Ready to run", "If it must fit a board or a phone, pick that on the left. Then press Run."
        self.headline.say(title, Tone.PLAIN)
        self._figures.addWidget(Label(text, Tone.QUIET))
        self.sentence.hide()

    def _show_verdict(self, run: Run) -> None:
        verdict = run.verdict
        caveat = caveat_of(run, self._document)
        self._tone = Tone.QUIET if caveat else GRADE_TONES[verdict.grade]
        self.headline.say(headline(run, caveat), Tone.QUIET if caveat else Tone.PLAIN, explanation=verdict.text)
        self.sentence.setText(capitalized(verdict.body))
        self.sentence.setVisible(self._in_full)
        buttons = self._buttons_for(run)
        for widget in buttons:
            self._buttons.addWidget(widget)
        # Figures that no longer apply would only crowd out the reason.
        if not self._in_full and not caveat:
            figures = list(_main_figures(self._document.side(self._document.baseline), run))
            # Beside buttons there is room only for those that they are to mend.
            if buttons:
                figures = [figure for figure in figures if figure.fails] or figures[:1]
            self._show_figures(figures)

        # A green strip must not be all that is seen of a run that has warnings.
        warnings = sum(topic.is_warning for topic in finding_topics(run))
        if warnings and verdict.grade is Grade.GOOD and not self._in_full:
            show = partial(self._services.show_page, Page.SUMMARY)
            self._figures.addWidget(button(counted(warnings, "warning"), show, "They are on the Summary.", Look.LINK))

    def _show_figures(self, figures: Sequence["_Figure"]) -> None:
        for figure in figures:
            value = Label(figure.value, Tone.BAD if figure.fails else Tone.PLAIN, bold=True)
            parts = Label(figure.title, Tone.QUIET), Label(figure.before), value, Label(figure.after, Tone.QUIET)
            self._figures.addWidget(pane(row(*(part for part in parts if part.text()), spacing=5)))

    def _buttons_for(self, run: Run) -> Sequence[QWidget]:
        if renewal := self._renewal(run):
            command, title = renewal
            return [command_button(self._services.commands[command], title, Look.PRIMARY)]
        buttons = topic_buttons(
            self._services,
            verdict_topic(run, has_samples=bool(self._document.data)),
            Look.PRIMARY if run.verdict.grade is Grade.BAD else None,
        )
        questions = [finding for finding in run.findings if finding.code is Code.UNSURE_TASK]
        if not buttons and questions:
            buttons = topic_buttons(self._services, gathered(questions)[0])
            for widget in buttons:
                widget.setToolTip(tip(questions[0].text))
        return buttons

    def _renewal(self, run: Run) -> tuple[str, str] | None:
        """The command that leads to a verdict for what is there now, with its button's title."""
        if run.is_of_earlier_model:
            return "run", "Run the new model"
        if run.is_behind_disk:
            return "reload", "Reload the model"
        if is_for_other_device(run, self._document.recipe):
            return "run", "Run for this device"
        return None

    def paintEvent(self, event: QPaintEvent) -> None:
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillPath(outline, theme.mixed(theme.base(), self._tone.colour, 0.06))
            painter.strokePath(outline, theme.mixed(theme.line(), self._tone.colour, 0.25))
            painter.setClipRect(0, 0, 5, self.height())
            painter.fillPath(outline, self._tone.colour)


class _Figure(NamedTuple):
    title: str
    value: str
    # What stands to its left and to its right.
    before: str = ""
    after: str = ""
    fails: bool = False


def _against_budget(title: str, size: int, budget: int) -> _Figure:
    return _Figure(title, size_text(size), after=f"of {size_text(budget)}", fails=size > budget)


def _main_figures(left: Side, run: Run) -> Iterator[_Figure]:
    measurement, budgets = run.measurement, run.measurement.budgets
    if score := measurement.task:
        earlier = same_score(left.measurement, score)
        before = f"{points_text(score, earlier.result)} →" if earlier and (score.labelled or left.run) else ""
        # The margin is that of the difference from the original.
        value, margin = points_text(score, score.result), "" if left.run else f"± {score.margin:.1f}"
        title = at_outputs(score_title(score), score.outputs)
        yield _Figure(title, value, before, margin, fails=score.grade is Grade.BAD)
    if budgets and budgets.flash is not None:
        yield _against_budget("Flash", flash_bytes(measurement), budgets.flash)
    else:
        yield _Figure("Size", size_text(flash_bytes(measurement)), f"{size_text(flash_bytes(left.measurement))} →")
    if measurement.footprint and budgets and budgets.ram is not None:
        yield _against_budget("RAM", measurement.footprint.ram, budgets.ram)
    elif measurement.footprint:
        yield _Figure("RAM", size_text(measurement.footprint.ram))
