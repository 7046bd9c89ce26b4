"""Where the files under `resources/` are."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jinja2 import Template

_PACKAGE = Path(__file__).parent

# A wheel holds them inside the package; a checkout, beside it.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent / "resources"


class Example(NamedTuple):
    title: str
    description: str
    model: Path
    calibration: Path
    # Without these, some of the calibration samples are kept back.
    evaluation: Path | None
    # Of the recipe, by dotted key.
    settings: Mapping[str, object]


_EXAMPLES = RESOURCES / "example"
DIGITS = Example(
    title="Digits",
    description="A classifier of handwriting",
    model=_EXAMPLES / "digits.keras",
    calibration=_EXAMPLES / "calibration.npz",
    evaluation=_EXAMPLES / "evaluation.npz",
    settings={},
)
SHAPES = Example(
    title="Shapes",
    description="A segmenter, for a Raspberry Pi Pico",
    model=_EXAMPLES / "shapes" / "shapes.keras",
    calibration=_EXAMPLES / "shapes" / "pictures.npz",
    evaluation=None,
    settings={"data.preprocessing": "unit", "task.classes": "classes.txt", "device.board": "pico"},
)
EXAMPLES = DIGITS, SHAPES


def template(name: str) -> "Template":
    """One of `resources/templates`. Whatever goes into an HTML one is escaped."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(RESOURCES / "templates"),
        autoescape=name.endswith(".html"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(f"{name}.jinja")
