"""The `[data]` table: how samples become the model's inputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from qtquant.recipe.section import Conflict, FromList, FromPath, Section, setting, with_home

Channels: TypeAlias = float | Annotated[tuple[float, ...], FromList]
ClassOrder: TypeAlias = Literal["auto", "alphabetical", "natural"]
ImageLayout: TypeAlias = Literal["auto", "nhwc", "source"]
ResizeFilter: TypeAlias = Literal[
    "nearest", "bilinear", "bicubic", "box", "lanczos",
    "tf-nearest", "tf-bilinear", "tf-bicubic", "tf-area", "tf-lanczos3", "tf-lanczos5",
    "opencv-nearest", "opencv-bilinear", "opencv-bicubic", "opencv-area", "opencv-lanczos",
]  # fmt: skip


def _bare_names(value: object) -> object:
    """Names that were typed without quotes arrive as one string."""
    if not isinstance(value, str):
        return value
    return tuple(name.strip() for name in value.strip("[]").split(",") if name.strip())


# What the window starts with, and what is suggested where the figures are from calibration samples.
USUAL_HOLDOUT = 0.25


class Convention(NamedTuple):
    mean: float | tuple[float, ...]
    std: float | tuple[float, ...]
    bgr: bool = False


CONVENTIONS: Mapping[str, Convention] = {
    "none": Convention(0.0, 1.0),
    "unit": Convention(0.0, 255.0),
    "symmetric": Convention(127.5, 127.5),
    "imagenet": Convention((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": Convention((103.939, 116.779, 123.68), 1.0, bgr=True),
}


class DataSettings(Section):
    preprocessing: Literal["auto", "none", "unit", "symmetric", "imagenet", "caffe"] = setting(
        "auto",
        "Preprocessing",
        "For pixels of 0 to 255. unit: to 0…1. symmetric: to −1…1. imagenet: torchvision's mean and std. caffe: BGR "
        "less the ImageNet mean. auto: the mean and std below, else those in the model's metadata, else none.",
    )
    mean: Channels | None = setting(None, "Mean", "Subtracted from each value: a number, or one a channel.")
    std: Channels | None = setting(
        None, "Std", "Divides each value after the mean is subtracted: a number, or one a channel."
    )
    bgr: bool = setting(False, "BGR", "Reverse the three colour channels, before the mean and std apply.")
    preprocessed_inputs: Annotated[tuple[str, ...], FromList, BeforeValidator(_bare_names)] = setting(
        (),
        "Preprocessed inputs",
        "The inputs that the keys above are for, by name. If unset, the images, or without any, all but masks.",
    )
    resize: Literal["stretch", "crop", "letterbox", "letterbox-centre"] = setting(
        "stretch",
        "Resize",
        "How an image of another shape is fitted. crop keeps the aspect ratio and takes the centre. letterbox "
        "keeps it and pads with grey at the right and bottom, as YOLOX does. letterbox-centre pads on both "
        "sides, as YOLOv5 does.",
    )
    resize_filter: ResizeFilter = setting(
        "bicubic",
        "Resize filter",
        "Choose the one that training used. The plain names are Pillow's and torchvision's, which smooth an image as "
        "it shrinks. tf- is tf.image.resize and Keras, and opencv- is cv2.resize; of those, only area smooths.",
    )
    crop_fraction: float = setting(
        1.0, "Crop fraction", "The central share of each side that is kept. ImageNet models use 0.875.", gt=0, le=1
    )
    tokenizer: Annotated[str | None, FromPath] = setting(
        None, "Tokenizer", "The model's tokenizer.json, which turns sentences into token ids and masks."
    )
    class_order: ClassOrder = setting(
        "auto",
        "Class order",
        "How labels count from 0. alphabetical: 0, 1, 10, 2, as Keras and torchvision count folders. natural: c1, c2, "
        "c10, in any case. auto: numbers are those classes, and names count alphabetically.",
    )
    label_offset: int = setting(
        0, "Label offset", "Added to each label: 1 for a model whose class 0 is the background.", ge=-1000, le=1000
    )
    label_columns: Annotated[tuple[str, ...], FromList, BeforeValidator(_bare_names)] = setting(
        (), "Label columns", "The headings of a table's labels, in the order of the model's values. If unset, 'label'."
    )
    holdout: float = setting(
        0.0,
        "Holdout",
        "With one set of samples, the share that is kept back from calibration to measure the result.",
        ge=0,
        le=0.9,
    )
    max_samples: int = setting(0, "Sample limit", "Use a fixed random choice of this many; 0 for all.", ge=0)
    shapes: dict[str, Annotated[tuple[Annotated[int, Field(ge=1)], ...], FromList]] = setting(
        {},
        "Input shapes",
        "The shape of each input that has open sizes, by its name. If unset, it comes from the samples.",
    )
    layout: ImageLayout = setting(
        "auto",
        "Image layout",
        "Of an ONNX model's images and feature maps in the result. auto and nhwc: channels last, as TFLite's kernels "
        "take them. source: channels first as in the file, which costs a transpose at each.",
    )
    random: int = setting(
        0,
        "Random samples",
        "Calibrate on this many random samples when there is no data. Good for trying a model, not for shipping it.",
        ge=0,
        le=10_000,
    )

    @property
    def pixel_settings(self) -> tuple[object, ...]:
        """Those that change the range of what the model is fed."""
        return self.preprocessing, self.mean, self.std, self.bgr

    @property
    def tokenizer_file(self) -> Path | None:
        return with_home(self.tokenizer) if self.tokenizer else None

    @property
    def letterboxes(self) -> bool:
        return self.resize in ("letterbox", "letterbox-centre")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.preprocessing != "auto" and (self.mean, self.std) != (None, None):
            raise Conflict(
                "data.preprocessing", f"'{self.preprocessing}' has its own mean and std; unset one or the other"
            )
        if self.std is not None and not all(self.std if isinstance(self.std, tuple) else (self.std,)):
            raise Conflict("data.std", "cannot be zero")
        if self.letterboxes and self.crop_fraction < 1:
            raise Conflict("data.crop_fraction", "a letterbox keeps the whole image; unset one or the other")
        for key, value in (("data.mean", self.mean), ("data.std", self.std)):
            if value == ():
                raise Conflict(key, "needs a number, or one a channel")
        return self
