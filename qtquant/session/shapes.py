"""The input shapes that a file or a set of samples has settled, for a source that leaves them open."""

from qtquant.data import Samples
from qtquant.data.shapes import fitted, shape_pattern
from qtquant.graph import Model
from qtquant.measure.run import Run
from qtquant.measure.sizes import has_open_sizes
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings


def with_shapes_of(run: Run, recipe: Recipe, source: Model) -> Recipe:
    """The recipe, with the layout and the shapes that the run was made at."""
    if run.recipe and run.recipe.data.layout != recipe.data.layout:
        recipe = recipe.with_values({"data.layout": run.recipe.data.layout})
    return with_shapes_of_model(run.file.model, recipe, source)


def with_shapes_of_model(result: Model, recipe: Recipe, source: Model) -> Recipe:
    """The recipe, with the `data.shapes` that make samples fit the result, however that came by its sizes."""
    shapes = dict(recipe.data.shapes)
    for port, fixed in zip(source.ports, result.ports, strict=False):
        is_settled = has_open_sizes(port.tensor) and not has_open_sizes(fixed.tensor)
        # The result may be in the other layout, in which `data.shapes` may be too.
        if is_settled and fitted(fixed.tensor.shape, port):
            name = next((alias for alias in port.aliases if alias in shapes), port.aliases[0])
            shapes[name] = fixed.tensor.shape
    return recipe if shapes == recipe.data.shapes else recipe.with_values({"data.shapes": shapes})


def with_shapes_of_samples(samples: Samples, settings: DataSettings, source: Model) -> DataSettings:
    """The settings, with the sizes that they leave open as the samples have them."""
    shapes = dict(settings.shapes)
    for port in source.ports:
        if port.graph == 0 and shape_pattern(port, source, settings) != samples.shapes[port.tensor.name]:
            shapes[port.aliases[0]] = samples.shapes[port.tensor.name]
    return settings.model_copy(update={"shapes": shapes})
