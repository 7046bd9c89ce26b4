from PySide6.QtGui import QFontMetricsF

from qtquant.gui.elision import elided_name


def test_a_shortened_name_keeps_the_number_that_tells_it_from_its_neighbours(qapp):
    metrics = QFontMetricsF(qapp.font())
    width = metrics.horizontalAdvance("n" * 10)
    names = [f"Conv2d_{number}_{kind}" for number in range(1, 14) for kind in ("depthwise", "pointwise")]
    shortened = {elided_name(name, metrics, width) for name in names}
    assert len(shortened) == len(names)
    assert max(map(metrics.horizontalAdvance, shortened)) <= width
