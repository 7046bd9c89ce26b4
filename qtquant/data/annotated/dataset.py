"""Which images a set has for one role, and which files label them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from qtquant.data.annotated import coco, yolo
from qtquant.data.class_names import find_class_names
from qtquant.data.listing import list_files, with_suffix
from qtquant.data.splits import SPLIT_NAME, choose_split
from qtquant.data.text import read_text, read_yaml
from qtquant.errors import DataError
from qtquant.files import IMAGE_SUFFIXES

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
# The surest first.
_LABEL_FOLDERS = ("masks", "mask", "segmentationclass", "labels", "label", "annotations", "ann", "gt", "ground_truth")
_MASK_ENDINGS = ("", "_mask", "-mask", "_gt", "_label", "_seg")
# How far above its images a set may keep its class names.
_NAMES_DEPTH = 3


@dataclass(frozen=True)
class Dataset:
    images: Sequence[Path]
    # By image, for those that have such a file.
    yolo_files: Mapping[Path, Path] = field(default_factory=dict)
    voc_files: Mapping[Path, Path] = field(default_factory=dict)
    mask_files: Mapping[Path, Path] = field(default_factory=dict)
    coco_file: Path | None = None
    names_file: Path | None = None

    @property
    def is_annotated(self) -> bool:
        return bool(self.yolo_files or self.voc_files or self.mask_files or self.coco_file)

    @property
    def files(self) -> list[Path]:
        """All that is read, and the folders in which a new file would count."""
        by_image = [*self.images, *self._label_files]
        folders = dict.fromkeys(file.parent for file in by_image)
        return [*by_image, *filter(None, (self.coco_file, self.names_file)), *folders]

    def has_labels_in(self, origin: Path) -> bool:
        """Whether giving that index or folder gave the labels too."""
        if origin.is_file() or self.coco_file:
            return True
        return any(file.resolve().is_relative_to(origin.resolve()) for file in self._label_files)

    @property
    def _label_files(self) -> list[Path]:
        return [*self.yolo_files.values(), *self.voc_files.values(), *self.mask_files.values()]


def dataset_in(folder: Path, files: Sequence[str], *, measuring: bool) -> Dataset | None:
    """None for a folder whose images have no boxes or masks. `files` are those in it."""
    for name in with_suffix(files, ".yaml", ".yml"):
        if name.lower().startswith("data") and "/" not in name and _lists_splits(folder / name):
            return _from_yaml(folder / name, measuring=measuring)
    images = _pictures(with_suffix(files, *IMAGE_SUFFIXES))
    indexes = coco.indexes_among(folder, [name for name in with_suffix(files, ".json") if name.count("/") < 2])
    if indexes and images:
        index = coco.only_index(folder, _of_one_split(indexes, measuring=measuring))
        return _from_coco(folder, index, images)
    dataset = _with_labels([folder / name for name in _of_one_split(images, measuring=measuring)])
    return dataset if dataset.is_annotated else None


def dataset_of(index: Path, *, measuring: bool) -> Dataset:
    """From a `data.yaml`, or a COCO file."""
    if index.suffix.lower() != ".json":
        return _from_yaml(index, measuring=measuring)
    if not coco.is_index(index):
        raise DataError(f"{index}: is not a COCO file, with images, annotations and categories")
    # COCO itself keeps its files in `annotations`, beside the folders of images.
    folder = index.absolute().parent
    if folder.name.lower() in _LABEL_FOLDERS:
        folder = folder.parent
    images = _pictures(with_suffix(list_files(folder), *IMAGE_SUFFIXES))
    if not images:
        raise DataError(f"{index}: there are no images in {folder}")
    return _from_coco(folder, index.absolute().relative_to(folder).as_posix(), images)


def _from_coco(folder: Path, index: str, images: Sequence[str]) -> Dataset:
    """`index` and `images` are relative to the folder."""
    if split := _split_of(index):
        images = [name for name in images if _split_of(name) == split] or images
    paths = [folder / name for name in images]
    return Dataset(paths, coco_file=folder / index, names_file=find_class_names(_folders_above(paths[0])))


def _pictures(images: Sequence[str]) -> list[str]:
    """Without the masks: those in a folder named for labels that has a folder of images, or images, beside it."""
    folders = {Path(name).parent for name in images}
    beside_images = set(folders)
    for folder in folders:
        beside_images |= {part.parent for part in (folder, *folder.parents) if part.name.lower() in _IMAGE_FOLDERS}

    def holds_masks(folder: Path) -> bool:
        labelling = [part for part in (folder, *folder.parents) if _labels_pixels(part.name)]
        return any(part.parent in beside_images for part in labelling)

    of_masks = set(filter(holds_masks, folders))
    return [name for name in images if Path(name).parent not in of_masks]


def _labels_pixels(folder_name: str) -> bool:
    # VOC's instances are not read, but are no pictures either.
    return folder_name.lower() in (*_LABEL_FOLDERS, "segmentationobject")


def _split_of(path: str) -> str:
    """Empty if it names none. An image's split is in its folder's name, and not in its own."""
    path = path.lower()
    match = SPLIT_NAME.search(path.rpartition("/")[0] if path.endswith(IMAGE_SUFFIXES) else path)
    return match[1] if match else ""


def _of_one_split(files: Sequence[str], *, measuring: bool) -> Sequence[str]:
    """Of a set that is split, the part for this role."""
    splits = list(map(_split_of, files))
    chosen = choose_split(splits, measuring=measuring)
    if chosen is None:
        return files
    return [name for name, split in zip(files, splits, strict=True) if split == chosen]


def _lists_splits(index: Path) -> bool:
    return any(SPLIT_NAME.fullmatch(key) for key in read_yaml(index))


def _from_yaml(index: Path, *, measuring: bool) -> Dataset:
    content = read_yaml(index)
    entries = {_split_of(key): value for key, value in content.items() if SPLIT_NAME.fullmatch(key) and value}
    split = choose_split(entries, measuring=measuring)
    if split is None:
        raise DataError(f"{index}: names no train, val or test images")
    images = []
    for entry in entries[split] if isinstance(entries[split], list) else [entries[split]]:
        place = _locate(index, str(content.get("path", "")), str(entry))
        if place is None:
            raise DataError(f"{index}: its {split} images, '{entry}', are not found")
        images += _images_at(place, index)
    if not images:
        raise DataError(f"{index}: there are no {split} images")
    return _with_labels(images, names_file=index if "names" in content else None)


def _locate(index: Path, root: str, entry: str) -> Path | None:
    """A set that was moved or exported keeps paths of another place, so their leading folders may be dropped."""
    folder, parts = index.absolute().parent, Path(entry.replace("\\", "/")).parts
    places = [folder.joinpath(root.replace("\\", "/"), *parts)]
    # A last part such as "images" alone could be that of any split.
    places += [folder.joinpath(*parts[start:]) for start in range(max(len(parts) - 1, 1))]
    return next((Path(os.path.normpath(place)) for place in places if place.exists()), None)


def _images_at(place: Path, index: Path) -> list[Path]:
    """Those in a folder, or in a list with a path on each line."""
    if place.is_dir():
        return [place / name for name in _pictures(with_suffix(list_files(place), *IMAGE_SUFFIXES))]
    lines = filter(None, map(str.strip, read_text(place).splitlines()))
    return [_locate(place, "", line) or _locate(index, "", line) or Path(line) for line in lines]


def _with_labels(images: Sequence[Path], names_file: Path | None = None) -> Dataset:
    files_in, label_folders = cache(_files_in), cache(_label_folders)

    def counterparts(endings: Sequence[str], *, beside: bool) -> dict[Path, Path]:
        found = {}
        for image in images:
            folders = [*label_folders(image.parent), *([image.parent] if beside else [])]
            names = [image.stem.casefold() + ending for ending in endings]
            candidates = (files_in(folder).get(name) for folder in folders for name in names)
            if file := next(filter(None, candidates), None):
                found[image] = file
        return found

    text_files = counterparts([".txt"], beside=True)
    all_lie_beside = all(file.parent == image.parent for image, file in text_files.items())
    if all_lie_beside and not yolo.has_boxes(text_files.values()):
        # Captions and transcripts lie beside images too.
        text_files = {}
    mask_endings = [ending + suffix for ending in _MASK_ENDINGS for suffix in (".png", *IMAGE_SUFFIXES)]
    above = [*label_folders(images[0].parent), *_folders_above(images[0])] if images else []
    return Dataset(
        images,
        yolo_files=text_files,
        voc_files=counterparts([".xml"], beside=True),
        mask_files=counterparts(mask_endings, beside=False),
        names_file=names_file or find_class_names(above),
    )


def _folders_above(image: Path) -> Iterable[Path]:
    return image.absolute().parents[:_NAMES_DEPTH]


def _files_in(folder: Path) -> dict[str, Path]:
    return {file.name.casefold(): file for file in folder.glob("*")}


def _label_folders(image_folder: Path) -> list[Path]:
    """Where the labels of these images may be: `images/val` has them in `labels/val`, and any folder in `labels`."""
    image_folder = Path(os.path.normpath(image_folder.absolute()))
    places = [(image_folder, Path())]
    for folder in (image_folder, *image_folder.parents[:2]):
        if folder.name.lower() in _IMAGE_FOLDERS:
            places.insert(0, (folder.parent, image_folder.relative_to(folder)))
            break
    folders = []
    for parent, rest in places:
        by_name = _files_in(parent)
        folders += [by_name[name] / rest for name in _LABEL_FOLDERS if name in by_name]
    return list(filter(Path.is_dir, folders))
