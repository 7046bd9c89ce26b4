"""A whole graph as an image file."""

from PySide6.QtCore import QBuffer, QPointF, QRectF
from PySide6.QtGui import QImage, QPaintDevice, QPainter
from PySide6.QtSvg import QSvgGenerator

from qtquant.gui import theme
from qtquant.gui.graph.picture import Picture

_PREFERRED_SCALE = 2
# A large graph is scaled down to these, which bound the memory that its pixels take.
_LONGEST_SIDE = 30_000
_MOST_PIXELS = 10**8


def svg_of(picture: Picture) -> bytes:
    file = QBuffer()
    generator = QSvgGenerator()
    generator.setOutputDevice(file)
    generator.setSize(picture.bounds.size().toSize())
    generator.setViewBox(QRectF(QPointF(), picture.bounds.size()))
    _paint_whole(picture, generator, scale=1)
    return bytes(file.data().data())


def png_of(picture: Picture) -> bytes:
    size = picture.bounds.size()
    scale = min(
        _PREFERRED_SCALE,
        _LONGEST_SIDE / max(size.width(), size.height()),
        (_MOST_PIXELS / (size.width() * size.height())) ** 0.5,
    )
    image = QImage((size * scale).toSize(), QImage.Format.Format_RGB32)
    _paint_whole(picture, image, scale)
    file = QBuffer()
    image.save(file, "PNG")  # type: ignore[call-overload]
    return bytes(file.data().data())


def _paint_whole(picture: Picture, device: QPaintDevice, scale: float) -> None:
    with QPainter(device) as painter:
        painter.scale(scale, scale)
        painter.translate(-picture.bounds.topLeft())
        painter.fillRect(picture.bounds, theme.base())
        picture.paint(painter, picture.bounds, scale)
