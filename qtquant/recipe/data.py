"""The `[data]` table: how samples become the model's inputs."""

from typing import Annotated

from qtquant.recipe.section import FromList, Section, setting


class DataSettings(Section):
    mean: float | Annotated[tuple[float, ...], FromList] | None = setting(
        None, "Mean", "Subtracted from each value: a number, or one a channel."
    )
    std: float | Annotated[tuple[float, ...], FromList] | None = setting(
        None, "Std", "Divides each value after the mean is subtracted: a number, or one a channel."
    )
    shapes: dict[str, Annotated[tuple[int, ...], FromList]] = setting(
        {},
        "Input shapes",
        "The shape of each input that has open sizes, by its name. Otherwise the samples tell.",
    )
    random: int = setting(
        0,
        "Random samples",
        "Calibrate on this many random samples when there is no data. Good for trying a model, not for shipping it.",
        ge=0,
        le=10_000,
    )
