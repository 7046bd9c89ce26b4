"""The input shapes that an earlier run was made for."""

from qtquant.graph import Model, Tensor
from qtquant.measure.run import Run
from qtquant.recipe import Recipe


def with_shapes_of(run: Run, recipe: Recipe, source: Model) -> Recipe:
    """The recipe, with the `data.shapes` that make samples fit the run's file, however that came by its sizes."""
    shapes = dict(recipe.data.shapes)
    for port, result in zip(source.ports, run.file.model.ports, strict=False):
        if has_open_sizes(port.tensor) and not has_open_sizes(result.tensor):
            name = next((alias for alias in port.aliases if alias in shapes), port.aliases[0])
            shapes[name] = result.tensor.shape
    return recipe if shapes == recipe.data.shapes else recipe.with_values({"data.shapes": shapes})


def has_open_sizes(tensor: Tensor) -> bool:
    """Other than the batch."""
    return -1 in (tensor.open_shape or ())[1:]
