"""The input shapes that an earlier run was made for."""

from qtquant.graph import Model, Tensor
from qtquant.measure.run import Run
from qtquant.recipe import Recipe


def with_shapes_of(run: Run, recipe: Recipe, source: Model) -> Recipe:
    """The recipe, with the `data.shapes` that make samples fit the run's file."""
    if run.recipe is None or run.recipe.data.shapes == recipe.data.shapes:
        return recipe
    # Where the run's recipe named no shape, its samples gave one.
    settled = {
        port.aliases[0]: result.tensor.shape
        for port, result in zip(source.ports, run.file.model.ports, strict=False)
        if has_open_sizes(port.tensor) and not has_open_sizes(result.tensor)
        if run.recipe.data.shapes.keys().isdisjoint(port.aliases)
    }
    return recipe.with_values({"data.shapes": settled | run.recipe.data.shapes})


def has_open_sizes(tensor: Tensor) -> bool:
    """Other than the batch."""
    return -1 in (tensor.open_shape or ())[1:]
