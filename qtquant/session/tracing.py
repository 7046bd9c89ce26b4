"""Importing a traced source again, as the recipe and the shapes of the samples need it."""

from dataclasses import replace

from qtquant.data import Samples
from qtquant.data.shapes import input_shape, shape_pattern
from qtquant.errors import ModelError, RecipeError
from qtquant.findings import Code, Subject
from qtquant.graph import Graph, Model, Op
from qtquant.graph.lstm import is_lstm
from qtquant.importers import Source, open_source
from qtquant.importers.base import ImportOptions
from qtquant.measure.sizes import has_open_sizes, open_inputs
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.wording import listed

# In another layout, unrolled, and at the samples' shapes.
_KEPT_IMPORTS = 3
# What an unrolled LSTM computes with.
_STEP_OPERATORS = tuple(op.name for op in (Op.FULLY_CONNECTED, Op.LOGISTIC, Op.TANH, Op.MUL, Op.ADD))


class TraceCache:
    """Keeps the last few imports, since one conversion can need several and each takes seconds."""

    def __init__(self) -> None:
        self._traced: list[Source] = []

    def laid_out(self, source: Source, settings: DataSettings, progress: Progress) -> Source:
        """The source with the inputs that the settings ask for, which samples are read against."""
        if not source.follows_samples:
            return source
        has_its_shapes = source.options.shapes.items() <= settings.shapes.items()
        if has_its_shapes and (source.options.layout == "source") == (settings.layout == "source"):
            return source
        return self._at(source, replace(source.options, shapes=settings.shapes, layout=settings.layout), progress)

    def traced_for(self, source: Source, recipe: Recipe, samples: Samples | None, progress: Progress) -> Source:
        """The same graph for the same recipe and shapes, however and whenever the source was first opened."""
        if not source.is_traced:
            return source
        settings = recipe.data
        nodes = [node for _, node in source.model.nodes()]
        # A rule that names no layer may be for one of the steps of an unrolled LSTM.
        names_a_step = not all(any(map(rule.selector.names, nodes)) for rule in recipe.layers)
        lstms = list(filter(is_lstm, nodes))
        by_operator = [rule for rule in recipe.layers if (rule.op or "").upper() in _STEP_OPERATORS]
        names_a_step |= any(rule.selector.names(node) for rule in by_operator for node in lstms)
        unroll = (source.options.unroll or bool(lstms)) and (recipe.unrolls or names_a_step)
        options = replace(source.options, shapes=settings.shapes, unroll=unroll)
        source = self._at(source, options, progress)
        if shapes := _shapes_to_fix(source, settings, samples):
            source = self._at(source, replace(options, shapes={**settings.shapes, **shapes}), progress)
        return source

    def _at(self, source: Source, options: ImportOptions, progress: Progress) -> Source:
        for known in (source, *self._traced):
            if (known.version, known.options) == (source.version, options):
                return known
        # A file that has changed is another model. The passes settle the shapes of the one that is open.
        if source.version is None or not source.version.is_current():
            if options.unroll != source.options.unroll:
                raise ModelError(f"{source.name} has changed on disk, and unrolling its LSTM needs it; open it again")
            if source.unsettled or options.layout != source.options.layout:
                raise ModelError(f"{source.name} has changed on disk, and other input shapes need it; open it again")
            return source
        again = open_source(source.version.path, options, progress)
        self._traced = [*self._traced[1 - _KEPT_IMPORTS :], replace(again, model=_sharing(again.model, source.model))]
        return self._traced[-1]


def _sharing(model: Model, earlier: Model) -> Model:
    """With the earlier import's copy of each constant that both have, so that the weights are held once."""
    known = {tensor.data: tensor.data for graph in earlier.graphs for tensor in graph.tensors.values()}

    def shared(graph: Graph) -> Graph:
        tensors = {name: replace(each, data=known.get(each.data, each.data)) for name, each in graph.tensors.items()}
        return replace(graph, tensors=tensors)

    return model.map_graphs(shared)


def _shapes_to_fix(source: Source, settings: DataSettings, samples: Samples | None) -> dict[str, tuple[int, ...]]:
    """The input shapes at which it must be imported again, if it must."""
    model = source.interface
    ports = [port for port in model.ports if has_open_sizes(port.tensor)]
    # A recurrent model of open length is a loop. Traced at a known length, it unrolls and can be quantized.
    has_loop = any(node.op is Op.WHILE or (source.options.unroll and is_lstm(node)) for _, node in model.nodes())
    if source.unsettled and samples:
        ports = [port for port in model.ports if port in ports or samples.shapes[port.tensor.name] != port.tensor.shape]
    elif source.unsettled and not open_inputs(source.model.main):
        _require_shapes(source, settings)
    elif not (has_loop or (source.follows_samples and samples)):
        return {}
    return {port.aliases[0]: input_shape(port, model, settings, samples) for port in ports}


def _require_shapes(source: Source, settings: DataSettings) -> None:
    """The examples are the sizes that the import assumed, at which the model is known to work."""
    model = source.interface
    ports = [port for port in model.ports if -1 in shape_pattern(port, model, settings)]
    if ports:
        examples = listed(f"data.shapes.{port.aliases[0]}={list(port.tensor.shape)}" for port in ports)
        raise RecipeError(
            f"{source.name} converts only at fixed sizes; give samples, or set its inputs' shapes, such as {examples}",
            code=Code.OPEN_SIZES,
            subject=Subject.tensor(ports[0].aliases[0]),
        )
