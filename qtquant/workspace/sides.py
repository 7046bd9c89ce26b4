"""One of the two models that the window compares."""

from dataclasses import dataclass
from functools import cached_property

from qtquant.graph import Model
from qtquant.measure.costs import Costs, costs_of_model, costs_of_run
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.wording import shortened

_SHORT_NAME = 14


def operator_count(model: Model) -> int:
    """As every view counts them: a batch norm is one operator, and so is a layer that runs in tiles."""
    return sum(len(graph.nodes) for graph in model.graphs)


@dataclass(frozen=True, eq=False)
class Side:
    model: Model
    measurement: Measurement
    # None for the original.
    run: Run | None = None

    @classmethod
    def of(cls, run: Run) -> "Side":
        return cls(run.model, run.measurement, run)

    @property
    def name(self) -> str:
        return self.run.name if self.run else "Original"

    @property
    def short_name(self) -> str:
        """For a legend."""
        return shortened(self.run.short_name, _SHORT_NAME) if self.run else "Original"

    @cached_property
    def costs(self) -> Costs:
        return costs_of_run(self.run) if self.run else costs_of_model(self.model)

    @cached_property
    def float_costs(self) -> Costs:
        """Those of the original after fusion, whose layers have the names of the run's."""
        return costs_of_model(self.run.float_model) if self.run else self.costs
