"""The ways to feed the open samples to the model, with the one in use and the one that is suggested."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from qtquant.findings import MISFED, Finding
from qtquant.recipe.data import CONVENTIONS, DataSettings
from qtquant.workspace.document import Document
from qtquant.workspace.state import DataInfo

_WORDING = {
    "none": ("Pixels 0 to 255", "The model scales them itself"),
    "unit": ("Pixels 0 to 1", "Most PyTorch and YOLO models"),
    "symmetric": ("Pixels −1 to 1", "MobileNet and Inception"),
    "imagenet": ("ImageNet mean and std", "torchvision and timm"),
    "caffe": ("Caffe's mean", "In BGR order; Keras ResNet and VGG"),
}


class Suitability(Enum):
    """The values say it to the user."""

    CONFIRMED = "Checked against the labels"
    UNCHALLENGED = "Only labels could confirm it"
    DOUBTED = "It does not suit the model"


@dataclass(frozen=True)
class Feeding:
    title: str
    hint: str
    # The recipe's keys that choose it.
    values: Mapping[str, Any]
    in_use: bool = False
    suggested: bool = False


def _doubt(document: Document) -> Finding | None:
    findings = (finding for info in document.data.values() for finding in info.findings)
    return next((finding for finding in findings if finding.code in MISFED), None)


def suitability(document: Document) -> Suitability | None:
    """None until the samples have been read with the present settings."""
    sets = document.data.values()
    if not sets or not all(info.count and info.is_read_with(document.recipe) for info in sets):
        return None
    if _doubt(document):
        return Suitability.DOUBTED
    return Suitability.CONFIRMED if any(info.labels_check_feeding for info in sets) else Suitability.UNCHALLENGED


def takes_pixels(document: Document) -> bool:
    """By the samples; until there are some, by whether any input could be an image."""
    if document.measuring:
        return document.measuring.preprocessing.is_of_pixels
    return document.opened is None or any(len(port.tensor.shape) > 2 for port in document.opened.source.model.ports)


def feedings(document: Document) -> list[Feeding]:
    settings, info = document.recipe.data, document.measuring
    if info and info.texts:
        title = settings.tokenizer_file.name if settings.tokenizer_file else "No tokenizer"
        return [Feeding(title, f"Cut or padded to {info.tokens:,} tokens", {}, in_use=True)]
    in_use = _name_in_use(settings, info)
    doubt = _doubt(document) if suitability(document) else None
    remedy = doubt.remedies[0].values if doubt and doubt.remedies else {}
    suggested = remedy.get("data.preprocessing")
    if suitability(document) is Suitability.CONFIRMED:
        suggested = in_use

    has_pixels, has_colours = takes_pixels(document), info is None or info.has_colours
    choices = []
    for name, (title, hint) in _WORDING.items():
        if name == "none" and not has_pixels:
            title, hint = "The values as they are", "They are already what the model takes"
        needs_colours = np.size(CONVENTIONS[name].mean) > 1
        if (has_pixels and (has_colours or not needs_colours)) or name in ("none", in_use, suggested):
            values = {"data.preprocessing": name, "data.mean": None, "data.std": None}
            values |= remedy if name == suggested else {}
            choices.append(Feeding(title, hint, values, in_use=name == in_use, suggested=name == suggested))
    if in_use == "auto":
        is_own = (settings.mean, settings.std) != (None, None)
        title = "Your own mean and std" if is_own else "As the model's metadata says"
        choices.append(Feeding(title, "", {}, in_use=True, suggested=not remedy and suggested == "auto"))
    if remedy.get("data.mean") is not None or remedy.get("data.std") is not None:
        choices.append(Feeding("Another mean and std", "Worked out from the samples", remedy, suggested=True))
    return choices


def _name_in_use(settings: DataSettings, info: DataInfo | None) -> str:
    """ "auto" only if it comes to none of the named conventions."""
    if settings.preprocessing != "auto" or (settings.mean, settings.std) != (None, None):
        return settings.preprocessing
    if info is None or info.settings != settings:
        return "none"
    scaling = info.preprocessing.convention[:2]
    return next((name for name, convention in CONVENTIONS.items() if convention[:2] == scaling), "auto")
