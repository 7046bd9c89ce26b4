"""The HTML report."""

import re
from html import unescape

from qtquant.export.report import html_report
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.session import Detail, Role, Session
from tests.export.cases import colour_classifier, exported, save_class_folders, two_headed
from tests.nets import random_batch


def test_each_head_has_its_score(tmp_path):
    save_class_folders(tmp_path)
    _, run, _ = exported(two_headed(), tmp_path, [], {"data.preprocessing": "unit"})
    page = unescape(html_report("heads", run))
    first, second = re.findall(r'<p class="score .*</b> (.*)</p>', page)
    assert first.startswith("top-1 100.0 at 'colour', against 100.0")
    assert second.endswith("of the answers at 'shade' are the original's")
    assert "Confusion at colour" in page
    assert "Top-1 at colour" in page
    assert "Agreement at shade" in page
    assert {row.name for row in run.measurement.scores[1].by_class} <= set("01234")


def test_exact_layers_have_no_chart_of_their_noise():
    model = colour_classifier()
    for preset, titles in (("float", ["Bytes"]), ("int8-fast", ["Bytes", "Own SQNR", "Accumulated"])):
        session = Session(Source(model), Recipe.preset(preset), {Role.CALIBRATION: random_batch(model)})
        assert re.findall("<figcaption>(.*?):", html_report("net", session.convert(Detail.LAYERS))) == titles
