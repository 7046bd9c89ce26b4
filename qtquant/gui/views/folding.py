"""Which of the open model's blocks are unfolded, and the pictures of models with the others folded."""

import weakref
from functools import partial

from PySide6.QtCore import QObject, Signal

from qtquant.errors import QtquantError
from qtquant.graph import Model
from qtquant.gui.graph.layout import Layout, lay_out
from qtquant.gui.graph.outline import Block, all_blocks, blocks_around, blocks_in_sight, outline
from qtquant.gui.graph.picture import Picture
from qtquant.gui.runner import Runner

# A model with no more nodes than this starts unfolded.
_FEW_NODES = 48


class Folding(QObject):
    # Other pictures are to be had.
    changed = Signal()

    def __init__(self, runner: Runner, parent: QObject) -> None:
        super().__init__(parent)
        self._runner = runner
        self.problem = ""
        self._source: Model | None = None
        # None while the worker looks for them.
        self._blocks: tuple[Block, ...] | None = None
        self._unfolded: frozenset[Block] = frozenset()
        self._layouts: weakref.WeakKeyDictionary[Model, Layout] = weakref.WeakKeyDictionary()
        self._asked: dict[int, tuple[weakref.ref[Model], frozenset[Block]]] = {}

    @property
    def has_blocks(self) -> bool:
        return bool(self._blocks)

    @property
    def is_all_folded(self) -> bool:
        return not self._unfolded

    def follow(self, source: Model) -> None:
        if source is not self._source:
            self._source, self._blocks = source, None
            self._runner.submit(
                outline, source, done=partial(self._take_blocks, source), failed=self._fail, key=outline
            )

    def _fail(self, error: QtquantError) -> None:
        self.problem = f"The graph could not be laid out: {error}"
        self.changed.emit()

    def _take_blocks(self, source: Model, blocks: tuple[Block, ...]) -> None:
        self._blocks = blocks
        self._set(frozenset(all_blocks(blocks) if len(source.main.nodes) <= _FEW_NODES else ()))

    def _set(self, unfolded: frozenset[Block]) -> None:
        self._unfolded, self._asked, self.problem = unfolded, {}, ""
        self._layouts.clear()
        self.changed.emit()

    def toggle(self, block: Block) -> None:
        """Folding a block also folds those within it."""
        if block in self._unfolded:
            self._set(self._unfolded.difference(all_blocks([block])))
        else:
            self._set(self._unfolded | {block})

    def toggle_all(self) -> None:
        self._set(frozenset(all_blocks(self._blocks or ()) if self.is_all_folded else ()))

    def unfold_around(self, position: int) -> None:
        self._set(self._unfolded.union(blocks_around(self._blocks or (), position)))

    def layout_of(self, model: Model, side: int) -> Layout | None:
        """None until the worker has made it. Each side waits for one layout at a time."""
        if self._blocks is None:
            return None
        if model in self._layouts:
            return self._layouts[model]
        if self._asked.get(side) != (weakref.ref(model), self._unfolded):
            self._asked[side] = weakref.ref(model), self._unfolded
            done = partial(self._keep, model, self._unfolded, side)
            self._runner.submit(
                lay_out, self._source, model, self._folded(), done=done, failed=self._fail, key=(lay_out, side)
            )
        return None

    def _keep(self, model: Model, unfolded: frozenset[Block], side: int, layout: Layout) -> None:
        if unfolded is self._unfolded:
            self._layouts[model] = layout
            self._asked.pop(side, None)
            self.changed.emit()

    def _folded(self) -> list[Block]:
        return [
            block for block, _ in blocks_in_sight(self._blocks or (), self._unfolded) if block not in self._unfolded
        ]

    def picture(self, model: Model, layout: Layout) -> Picture:
        in_sight = blocks_in_sight(self._blocks or (), self._unfolded)
        unfolded = [(block, depth) for block, depth in in_sight if block in self._unfolded]
        return Picture(model.main, layout, self._folded(), unfolded)
