from itertools import pairwise

import numpy as np
import pytest

from qtquant.graph import DType, Editor, Graph, Model, Node, Op, Tensor
from qtquant.gui.graph.layout import lay_out
from qtquant.gui.graph.outline import all_blocks, blocks_in_sight, outline
from qtquant.progress import SILENT
from tests.nets import convert, random_batch, small_cnn


def _model(names, rng=None):
    """A chain of additions. With a generator, each also reads one of the eight before it."""
    editor = Editor(Graph("main", {}, (), (), ()))
    tensors = [editor.add_tensor(Tensor("x", DType.FLOAT32, (1, 4)))]
    for name in names:
        other = tensors[-int(rng.integers(1, min(len(tensors), 8) + 1))] if rng else tensors[-1]
        inputs = tensors[-1], other
        tensors.append(editor.add_tensor(Tensor(name, DType.FLOAT32, (1, 4))))
        editor.add_node(Node(name, Op.ADD, inputs, (tensors[-1],), origins=(name,)))
    editor.inputs, editor.outputs = tensors[:1], tensors[-1:]
    return Model((editor.finish(),))


def _titles(names):
    return [block.title for block in outline(_model(names), progress=SILENT)]


@pytest.mark.parametrize("pattern", ["block_{}_{}", "encoder.layer.{}.{}", "/model/stage{}/{}"])
def test_blocks_go_by_name_however_it_is_spelt(pattern):
    names = [pattern.format(block, part) for block in range(4) for part in ("expand", "norm", "relu", "project")]
    assert _titles(names) == [pattern.format(block, "")[:-1] for block in range(4)]


def test_many_blocks_fold_into_ranges():
    names = [f"encoder.layer.{block}.{part}" for block in range(12) for part in "abcde"]
    assert _titles(names) == [f"encoder.layer.{block} … {block + 1}" for block in range(0, 12, 2)]


def test_a_numbered_operator_is_no_block():
    titles = _titles([f"{('Conv', 'Relu')[index % 2]}_{index}" for index in range(120)])
    assert len(titles) == 6
    assert titles[0] == "Conv_0 … Relu_19"


@pytest.mark.parametrize("seed", range(8))
def test_however_it_is_folded_every_node_is_in_one_box_and_every_edge_leads_down(seed):
    rng = np.random.default_rng(seed)
    model = _model([f"s{index // rng.integers(5, 40)}/n{index}" for index in range(rng.integers(11, 300))], rng)
    blocks = outline(model, progress=SILENT)
    for block in all_blocks(blocks):
        assert all(first.stop <= second.start for first, second in pairwise(block.blocks))
        assert all(block.start <= inner.start < inner.stop <= block.stop for inner in block.blocks)
    unfolded = {block for block in all_blocks(blocks) if rng.random() < 0.5}
    folded = [block for block, _ in blocks_in_sight(blocks, unfolded) if block not in unfolded]
    layout = lay_out(model, model, folded, progress=SILENT)
    assert sorted(node for box in layout.boxes for node in box.nodes) == list(range(len(model.main.nodes)))
    sources, targets = layout.centres[layout.ends, 1].T
    assert (targets > sources).all()


@pytest.mark.parametrize("preset", ["int8-fast", "float16"])
def test_a_result_falls_into_the_sources_blocks_with_what_passes_added(preset):
    source = small_cnn()
    result = convert(source, preset, random_batch(source), quantize__io_type="float32").file.model
    folded = outline(source, progress=SILENT)
    layout = lay_out(source, result, folded, progress=SILENT)
    assert folded
    assert any(box.block is not None for box in layout.boxes)
    sources, targets = layout.centres[layout.ends, 1].T
    assert (targets > sources).all()
