import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QTextDocumentFragment
from PySide6.QtWidgets import QLabel

from qtquant.bundled import DIGITS
from qtquant.graph import Op
from qtquant.gui import theme
from qtquant.gui.graph.picture import READABLE_ZOOM
from qtquant.gui.views.inspector_pages import node_page
from qtquant.passes.identifiers import PassId
from tests.nets import Net, ops, random_batch, save


@pytest.fixture
def deep(user, tmp_path):
    """The Graph page on a run of 400 operators, in 8 stages of 10 blocks."""
    net, rng = Net(), np.random.default_rng(0)
    x = net.input(1, 8)
    for stage in range(8):
        for block in range(10):
            scope, weights = f"stage{stage}.block{block}", rng.normal(0, 0.1, (2, 8, 8)).astype(np.float32)
            y = net.op("RELU", net.op("FULLY_CONNECTED", x, weights[0], name=f"{scope}.expand"), name=f"{scope}.relu")
            y = net.op("TANH", net.op("FULLY_CONNECTED", y, weights[1], name=f"{scope}.project"), name=f"{scope}.tanh")
            x = net.op("ADD", x, y, name=f"{scope}.add")
    model = net.model(x)
    np.save(tmp_path / "x.npy", random_batch(model, 16)["x"][:, 0])
    user.open(save(model, tmp_path / "deep.tflite"))
    user.run("dynamic")
    return user.show("Graph")


def _is_whole(canvas):
    return all(canvas.shows(box) for box in range(len(canvas.picture.boxes)))


def test_400_operators_fit_the_screen_and_a_search_unfolds_its_layer_in_both_graphs(user, deep):
    graphs = deep.graphs
    assert all(_is_whole(canvas) and canvas.zoom > 1.5 * READABLE_ZOOM for canvas in graphs.canvases)
    left, right = graphs.canvases
    assert sum(len(box.nodes) for box in left.picture.boxes) == 400
    assert [block.title for block in left.picture.folded] == [block.title for block in right.picture.folded]

    user.shortcut("f")
    user.qtbot.keyClicks(graphs.search, "stage5.block7.project")
    user.wait()
    boxes = [canvas.picture.box_by_name["stage5.block7.project"] for canvas in graphs.canvases]
    for canvas, box in zip(graphs.canvases, boxes, strict=True):
        assert canvas.picture.block_at(box) is None
        assert canvas.shows(box)
    assert deep.inspector.title.text() == "stage5.block7.project"

    user.press("Fold all")
    user.wait()
    assert len(left.picture.boxes) <= 7


def test_a_block_unfolds_by_a_click_folds_by_its_line_and_takes_a_precision_whole(user, deep):
    canvas, place = user.place_of("stage0.block0.expand")
    folded = len(canvas.picture.boxes)
    members = {node.name for node in canvas.picture.nodes_in(0)}
    user.right_click(canvas, place)
    user.pick_from_menu("Keep in float")
    assert {rule.match for rule in user.document.recipe.layers} == members

    user.click(canvas, pos=place)
    user.wait()
    assert len(canvas.picture.boxes) > folded
    (bracket,) = canvas.picture.brackets
    user.click(canvas, pos=QPoint(round(bracket.x), place.y()))
    user.wait()
    assert len(canvas.picture.boxes) == folded


def test_the_minimap_moves_both_views_to_the_same_layers(user, deep):
    user.press("Unfold all")
    user.wait()
    left, right = deep.graphs.canvases
    user.click(left.minimap, pos=QPoint(10, left.minimap.height() * 3 // 4))
    stages = []
    for canvas in (left, right):
        in_view = [box for box in range(len(canvas.picture.boxes)) if canvas.shows(box)]
        stages.append(canvas.picture.nodes_in(in_view[0])[0].name.rpartition(".")[0])
    assert stages[0] == stages[1] > "stage5"


def test_a_pass_shows_what_it_changed_and_every_view_counts_the_same_operators(user):
    user.click(user.window.welcome.examples[DIGITS.title])
    user.wait()
    table = user.show("Runs").table
    user.press("All figures")
    user.wait()
    assert user.column(table, "Operators") == ["16", "9"]
    assert "16 operators became 9" in [label.text() for label in user.show("Summary").work.findChildren(QLabel)]
    page = user.show("Graph")
    assert [count.text() for count in page.graphs.counts] == ["16 operators", "9 operators"]
    assert "Operators\n16" in page.inspector.text.toPlainText()

    tree, item = page.passes.tree, page.passes.items[PassId.FOLD_BATCH_NORM]
    user.click(tree.viewport(), pos=tree.visualItemRect(item).center())
    user.wait()
    left, right = (canvas.picture for canvas in page.graphs.canvases)
    assert [sum(node.op is Op.BATCH_NORM for node in picture.graph.nodes) for picture in (left, right)] == [4, 0]
    assert {"stem", "stem_norm"} <= left.marked
    user.press("Back to the result")
    user.wait()
    assert page.graphs.canvases[1].picture.graph is user.document.current.model.main


def test_a_pass_is_switched_off_in_its_list(ready):
    ready.show("Graph").passes.items[PassId.FUSE_OPERATORS].setCheckState(0, Qt.CheckState.Unchecked)
    assert "RELU" in ops(ready.run().model)


def test_every_overlay_is_drawn_in_both_themes_and_the_costliest_layer_is_the_hottest(ready, tmp_path):
    run = ready.run("int4")
    graphs = ready.show("Graph").graphs
    picture = graphs.canvases[1].picture
    for shade in (theme.Theme.DARK, theme.Theme.LIGHT):
        theme.follow(shade)
        for title in ("Precision", "Error", "RAM", "Time", "Bytes"):
            ready.pick(graphs.colouring, f"Colour: {title}")
            ready.wait()
            graphs.repaint()
            assert any(picture.style(box).tag for box in range(len(picture.boxes)))
    hottest = min(range(len(picture.boxes)), key=lambda box: picture.style(box).colour.blue())
    assert picture.nodes_in(hottest)[0].name == max(run.layers, key=lambda layer: layer.bytes).name

    graphs.canvases[0].zoom_by(2)
    assert graphs.canvases[1].zoom == graphs.canvases[0].zoom
    ready.show("Summary")
    for name, start in (("graph.svg", b"<?xml"), ("graph.png", b"\x89PNG")):
        ready.export(tmp_path / name)
        ready.wait()
        assert (tmp_path / name).read_bytes().startswith(start)
    assert QImage(str(tmp_path / "graph.png")).height() > 1000


def test_a_layers_weights_show_before_and_after_with_their_levels(ready):
    ready.run("int4")
    histograms = ready.show("Graph").histograms
    assert histograms.title.text() == "Weights of the whole model"
    ready.click_layer("dense")
    before, after = histograms.plot.series
    assert before.shares.sum() == pytest.approx(after.shares.sum()) == pytest.approx(1)
    histograms.channel.setValue(3)
    assert histograms.readout.text().startswith("15 levels, ")
    histograms.noise.setValue(0)
    ready.wait()
    assert histograms.error_plot.notes == ["None at all"]
    ready.click(histograms.log, pos=QPoint(6, histograms.log.height() // 2))
    ready.pick(histograms.subject, "Channel ranges")
    ready.pick(histograms.subject, "Activations")
    ready.wait()
    assert histograms.values.after.shape == (10, 16)
    assert [layer.name for layer in ready.show("Layers").table.selected()] == ["dense"]


def test_an_activations_range_is_dragged_in_one_step_of_undo_and_the_next_run_has_it(ready):
    first = ready.run("int8-fast")
    histograms = ready.click_layer("conv").histograms
    ready.pick(histograms.subject, "Activations")
    ready.wait()
    plot, (_, high) = histograms.plot, histograms.handles.region.getRegion()

    def place(x):
        return plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(x, plot.top / 2)))

    ready.qtbot.mouseMove(plot.viewport(), place(high))
    ready.qtbot.mousePress(plot.viewport(), Qt.MouseButton.LeftButton, pos=place(high))
    for share in (0.9, 0.7, 0.5):
        # pyqtgraph passes over moves that come too fast.
        ready.qtbot.wait(30)
        ready.qtbot.mouseMove(plot.viewport(), place(share * high))
    assert "clipped" in histograms.readout.text()
    assert not ready.document.recipe.layers
    ready.qtbot.mouseRelease(plot.viewport(), Qt.MouseButton.LeftButton, pos=place(high / 2))
    ready.wait()
    (rule,) = ready.document.recipe.layers
    assert (rule.match, rule.range[1]) == ("conv", pytest.approx(high / 2, rel=0.03))

    def step(run):
        graph = run.model.main
        return graph.tensors[next(node.output for node in graph.nodes if node.name == "conv")].quantization.scale

    assert step(ready.run()) == pytest.approx(step(first) / 2, rel=0.03)
    ready.shortcut("z")
    assert not ready.document.recipe.layers


def test_the_inspector_shows_an_axis_of_zero_but_no_option_that_does_nothing(qapp):
    net = Net()
    graph = net.model(net.op("GATHER", net.input(4, 3), [2, 0], axis=0, batch_dims=0)).main
    page = QTextDocumentFragment.fromHtml(node_page(graph, graph.nodes[0], None, selected_as=())).toPlainText()
    assert page.split("ATTRIBUTES")[1].split() == ["axis", "0"]
