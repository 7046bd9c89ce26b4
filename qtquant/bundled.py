"""Where the files under `resources/` are."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jinja2 import Template

_PACKAGE = Path(__file__).parent

# A wheel holds them inside the package; a checkout, beside it.
RESOURCES = _PACKAGE / "resources" if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent / "resources"


class Example(NamedTuple):
    model: Path
    calibration: Path
    evaluation: Path


_DIGITS = RESOURCES / "example"
EXAMPLE = Example(_DIGITS / "digits.keras", _DIGITS / "calibration.npz", _DIGITS / "evaluation.npz")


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
