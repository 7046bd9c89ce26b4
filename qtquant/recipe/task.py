"""The `[task]` table: the job that the model is judged at. It steers tuning, and not a plain conversion."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import model_validator

from qtquant.recipe.section import Conflict, FromPath, Section, setting

KindName: TypeAlias = Literal[
    "auto", "classification", "detection", "segmentation", "regression", "anomaly", "embedding", "signal"
]
HeadName: TypeAlias = Literal["auto", "yolov5", "yolov8", "yolox", "nanodet", "fastestdet", "ssd", "boxes"]


class TaskSettings(Section):
    kind: KindName = setting("auto", "Task", "The model's job. auto: recognize it from the outputs and the labels.")
    head: HeadName = setting(
        "auto", "Detector head", "How a detector's outputs hold its boxes. auto: recognize it from their shapes."
    )
    classes: Annotated[str | None, FromPath] = setting(
        None,
        "Class names",
        "A file with the model's classes in order: a line each, or a data.yaml. Labels that are names count by it.",
    )
    tolerance: float = setting(1.0, "Tolerance", "The points of the task's score that may be lost, with labels.", gt=0)
    good_above: float | None = setting(
        None, "Good above", "Without labels, the score from which a result is good. If unset, the task's own."
    )
    bad_below: float | None = setting(
        None, "Bad below", "Without labels, the score under which a result is bad. If unset, the task's own."
    )
    threshold: float | None = setting(
        None,
        "Anomaly threshold",
        "The anomaly score that raises the alarm. If unset, the score that 95% of the normal samples stay under.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.head != "auto" and self.kind not in ("auto", "detection"):
            raise Conflict("task.head", f"has no effect on the task '{self.kind}'")
        if self.threshold is not None and self.kind not in ("auto", "anomaly"):
            raise Conflict("task.threshold", f"has no effect on the task '{self.kind}'")
        if (self.good_above is None) != (self.bad_below is None):
            missing = "task.good_above" if self.good_above is None else "task.bad_below"
            raise Conflict(missing, "is needed too; set both thresholds or neither")
        if self.good_above is not None and self.bad_below is not None and self.bad_below >= self.good_above:
            raise Conflict("task.bad_below", "must lie under task.good_above")
        return self
