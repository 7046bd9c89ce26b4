"""Pascal VOC's labels: an XML file for each image, with its objects by name and in pixels."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from qtquant.data.images import upright_size
from qtquant.data.spreadsheet import to_number
from qtquant.data.truth import Standing
from qtquant.errors import DataError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class NamedBox(NamedTuple):
    name: str
    # In fractions of the image.
    corners: list[float]
    standing: Standing


def read_objects(path: Path, image: Path) -> list[NamedBox]:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path}: is not valid XML: {error}") from error
    if root.tag != "annotation":
        raise DataError(f"{path}: is not a VOC annotation")
    width, height = (to_number(_text(root, f"size/{side}")) for side in ("width", "height"))
    if not (width and height):
        # Some tools write zeros.
        width, height = upright_size(image)
    objects = []
    for number, element in enumerate(root.findall("object"), 1):
        corners = np.array([to_number(_text(element, f"bndbox/{corner}")) for corner in _CORNERS], float)
        if not (_text(element, "name") and np.isfinite(corners).all()):
            raise DataError(f"{path}: object {number} needs a name, and a bndbox with xmin, ymin, xmax and ymax")
        # A box that was drawn from its other corner has its ends swapped.
        fractions = np.sort(corners.reshape(2, 2), axis=0) / (width, height)
        difficult = _text(element, "difficult").lower() in ("1", "true")
        standing = Standing.OPTIONAL if difficult else Standing.REQUIRED
        objects.append(NamedBox(_text(element, "name"), fractions.ravel().tolist(), standing))
    return objects


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(path, "").strip()
