"""A source with its recipe and samples, each read when it is first needed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from qtquant.data import DataSource, Samples
from qtquant.findings import Finding
from qtquant.importers import Original, Source
from qtquant.measure.run import Run
from qtquant.passes.cache import StepCache
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.recipe.task import TaskSettings
from qtquant.session.measuring import OriginalCache
from qtquant.session.roles import Roles
from qtquant.session.samples import Role, SampleCache
from qtquant.session.shapes import with_shapes_of
from qtquant.session.tracing import TraceCache
from qtquant.tasks import Job, OwnMetric


@dataclass
class Caches:
    """They only save time. Sessions that `replace` makes from one another share them."""

    samples: SampleCache = field(default_factory=SampleCache)
    traces: TraceCache = field(default_factory=TraceCache)
    steps: StepCache = field(default_factory=StepCache)
    original: OriginalCache = field(default_factory=OriginalCache)


@dataclass(frozen=True, eq=False)
class SessionInputs:
    source: Source
    recipe: Recipe = field(default_factory=Recipe)
    data: Mapping[Role, DataSource] = field(default_factory=dict)
    progress: Progress = SILENT
    caches: Caches = field(default_factory=Caches)
    # It takes the place of every task's own score.
    metric: OwnMetric | None = None

    @cached_property
    def laid_out(self) -> Source:
        """The source, with its inputs in the recipe's layout. Samples are read against this."""
        return self.caches.traces.laid_out(self.source, self.recipe.data, self.progress)

    @property
    def runnable(self) -> Source:
        """That, with a graph that runs on the samples. A conversion may need yet another import."""
        return self.traced() if self.laid_out.unsettled else self.laid_out

    def traced(self) -> Source:
        """The source, imported as the recipe and the samples' shapes need it for a conversion."""
        samples = self.samples(self.steering_role)
        return self.caches.traces.traced_for(self.laid_out, self.recipe, samples, self.progress)

    @cached_property
    def _roles(self) -> Roles:
        return Roles(lambda: self.laid_out, self.recipe, self.data, self.caches.samples, self.progress)

    def samples(self, role: Role) -> Samples | None:
        return self._roles.samples(role)

    def required_samples(self, role: Role) -> Samples:
        return self._roles.required(role)

    def calibration_under(self, holdout: float) -> Samples | None:
        """Those that calibrated a run which kept that share back."""
        return self._roles.calibration_under(holdout)

    def sample_findings(self, role: Role) -> tuple[Finding, ...]:
        """Those of held-out samples are with the set that they came from."""
        if role not in self.data:
            return ()
        return self._roles.whole(role).findings(self.runnable.original, self.recipe.task, self.progress)

    def job(self, role: Role, *, by_import: bool = False) -> Job:
        """What the model does, as the role's samples and their labels show it. `by_import` loads no framework."""
        source = self.runnable
        original = Original(source.model, lambda: source.file, None) if by_import else source.original
        # The calibration samples' job steers a search, so those that are held out have no say in it.
        part = self.samples(role) if role is Role.CALIBRATION else None
        return self._roles.whole(role).job(original, self.recipe.task, self.metric, part)

    @property
    def measuring_role(self) -> Role:
        return Role.EVALUATION if self._roles.has(Role.EVALUATION) else Role.CALIBRATION

    def measuring_id(self, samples: Samples) -> str:
        """Equal for figures that may stand side by side: of the same samples, judged in the same way."""
        task = self.recipe.task
        return samples.source_id if task == TaskSettings() else f"{samples.source_id} {task.model_dump_json()}"

    @property
    def steering_role(self) -> Role:
        """For what leads to a change of the recipe or ends up in a file: calibration, if there are such samples."""
        return Role.CALIBRATION if Role.CALIBRATION in self.data else Role.EVALUATION

    @property
    def honoured_recipe(self) -> Recipe:
        """The recipe that a run records. It says what was held out, so the same samples give its bytes again."""
        if self._roles.holdout == self.recipe.data.holdout:
            return self.recipe
        return self.recipe.with_values({"data.holdout": 0.0})

    def at_shapes_of(self, run: Run) -> Self:
        """Inputs whose samples fit the run's file, even if `data.shapes` or `data.layout` has changed since."""
        recipe = with_shapes_of(run, self.recipe, self.source.interface)
        return self if recipe is self.recipe else replace(self, recipe=recipe)
