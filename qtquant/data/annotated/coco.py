"""COCO's labels: one JSON file with the images, the categories, and each object in pixels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from qtquant.data.class_names import ClassIndex
from qtquant.data.images import upright_size
from qtquant.data.listing import FileIndex
from qtquant.data.text import read_json, read_text
from qtquant.data.truth import Boxes, Standing
from qtquant.errors import DataError
from qtquant.wording import listed

_MOST_BYTES = 1 << 30
_KEYS = ('"images"', '"annotations"', '"categories"')


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Image(_Entry):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(_Entry):
    image_id: str
    category_id: int
    # Left, top, width and height.
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class _Category(_Entry):
    id: int
    name: str
    supercategory: str | None = None


class _Index(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def is_index(path: Path) -> bool:
    """Judged without parsing, so that a damaged one is still taken, and its damage named."""
    try:
        text = read_text(path, _MOST_BYTES)
    except DataError:
        return False
    return all(key in text for key in _KEYS)


def indexes_among(folder: Path, names: Sequence[str]) -> list[str]:
    """COCO's own download has captions and keypoints beside the instances, which are too large to read for this."""
    instances = [name for name in names if Path(name).name.lower().startswith("instances_")]
    return instances or [name for name in names if is_index(folder / name)]


def only_index(folder: Path, names: Sequence[str]) -> str:
    if len(names) > 1:
        raise DataError(f"{folder}: has several COCO files ({listed(names)}); give the one to use as the samples")
    return names[0]


def read_boxes(
    path: Path, images: Sequence[Path], class_names: Mapping[int, str]
) -> tuple[dict[Path, Boxes], dict[int, str]]:
    """The boxes of those images that the file lists, and the names of their classes."""
    index = _parsed(path, read_json(path, _MOST_BYTES))
    numbers, names = _class_numbers(path, index, class_names)
    by_image = defaultdict(list)
    for annotation in index.annotations:
        by_image[annotation.image_id].append(annotation)
    files = FileIndex([image.as_posix() for image in images])
    boxes = {}
    for entry in index.images:
        if (position := files.find(entry.file_name)) is None:
            continue
        width, height = (entry.width, entry.height) if entry.width and entry.height else upright_size(images[position])
        rows = []
        for annotation in by_image[entry.id]:
            x, y, across, down = annotation.bbox
            corners = x / width, y / height, (x + across) / width, (y + down) / height
            standing = Standing.CROWD if annotation.iscrowd else Standing.REQUIRED
            rows.append([numbers[annotation.category_id], *corners, standing])
        boxes[images[position]] = Boxes.of(rows)
    if not boxes:
        raise DataError(f"{path}: lists none of the images, such as '{images[0].name}'")
    return boxes, names


def _parsed(path: Path, content: Any) -> _Index:
    try:
        return _Index.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        raise DataError(f"{path}: {place.lstrip('.') or 'the whole file'}: {first['msg'].lower()}") from error


def _class_numbers(path: Path, index: _Index, class_names: Mapping[int, str]) -> tuple[dict[int, int], dict[int, str]]:
    """By category id. Without class names, categories count from 0 in the order of their ids, which have gaps."""
    used = {annotation.category_id for annotation in index.annotations}
    categories = sorted(index.categories, key=lambda category: category.id)
    if unknown := used - {category.id for category in categories}:
        raise DataError(f"{path}: an annotation has the category {min(unknown)}, which is not among the categories")
    if class_names:
        classes = ClassIndex(class_names)
        numbers = {one.id: classes.require(one.name, path) for one in categories if one.id in used}
        return numbers, dict(class_names)
    # Roboflow lists the set itself as a category, and makes it the others' supercategory.
    parents = {one.supercategory for one in categories if one.supercategory != one.name or one.id != categories[0].id}
    if categories and categories[0].id not in used and categories[0].name in parents:
        del categories[0]
    return {one.id: place for place, one in enumerate(categories)}, dict(enumerate(one.name for one in categories))
