"""The outputs that every figure is measured against."""

import logging
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from qtquant.backends.base import Runner
from qtquant.backends.choice import litert_runner_for, runner_for
from qtquant.data import Samples
from qtquant.errors import QtquantError
from qtquant.findings import Code, Finding, Severity
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.graph.layers import rounds_inside
from qtquant.graph.state import is_stateful
from qtquant.importers.base import Framework
from qtquant.numerics.arrays import Array

_log = logging.getLogger(__name__)
_REMEMBERED_BYTES = 1 << 30


class Original:
    """Runs the untouched source: a `.tflite`'s own bytes on LiteRT, and any other format in its own framework.

    Where the framework cannot run it, the import stands in, and `findings` says so.
    """

    def __init__(
        self, model: Model, file: Callable[[], TfliteFile], open_framework: Callable[[], Framework] | None
    ) -> None:
        self.model = model
        self.findings: tuple[Finding, ...] = ()
        self._file = file
        self._open_framework = cache(open_framework) if open_framework else None
        self._runners: dict[int, Runner] = {}
        self._is_narrow = False
        self._remembered = _Remembered()

    @property
    def is_exact(self) -> bool:
        """Whether a float32 model can follow it closely. Known once it has run."""
        return not (self._is_narrow or rounds_inside(self.model))

    def outputs(self, samples: Samples, graph: int = 0) -> list[Array]:
        """The real values of that graph's outputs, for as many samples as fit in memory. Each sample runs once."""
        # A stateful model's outputs depend on the samples before.
        if is_stateful(self.model):
            return self._run(samples, graph)
        # The same values may be read at other shapes.
        identity = f"{samples.source_id} {dict(samples.shapes)}"
        keys = [(identity, graph, int(position)) for position in samples.positions]
        self._remembered.make_room()
        # Twice only if the import has just taken the framework's place, which makes it forget what that gave.
        while missing := [index for index, key in enumerate(keys) if key not in self._remembered]:
            outputs = self._run(samples.take(missing), graph)
            self._remembered.put([keys[index] for index in missing], outputs)
            if len(missing) == len(keys):
                return outputs
        return self._remembered.get(keys)

    def _run(self, samples: Samples, graph: int) -> list[Array]:
        batch = samples.read(samples.positions)
        inputs = [batch[name] for name in self.model.graphs[graph].inputs]
        if self._open_framework is None:
            return self._run_file(inputs, graph)
        try:
            framework = self._open_framework()
            self._is_narrow = framework.is_narrow
            return framework.run(inputs, graph)
        except QtquantError as error:
            # If the import fails too, the samples are at fault, and the framework keeps its place.
            outputs = self._run_file(inputs, graph)
            _log.warning("The import stands in for the source: %s\n%s", error, error.details)
            text = f"the figures are against the model as it was imported, not its source: {error}"
            self.findings = (Finding(Code.SOURCE_NOT_RUN, text, severity=Severity.NOTE),)
            self._open_framework, self._is_narrow = None, False
            self._remembered = _Remembered()
            return outputs

    def _run_file(self, inputs: Sequence[Array], graph: int) -> list[Array]:
        if graph not in self._runners:
            file = self._file()
            self._runners[graph] = litert_runner_for(file, graph=graph) if graph else runner_for(file)
        return self._runners[graph].run(inputs)


_Key = tuple[str, int, int]


class _Remembered:
    """Each sample's outputs, in a nameless file so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._offsets: dict[_Key, int] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __contains__(self, key: _Key) -> bool:
        return key in self._offsets

    def get(self, keys: Sequence[_Key]) -> list[Array]:
        by_sample = []
        for key in keys:
            self._file.seek(self._offsets[key])
            by_sample.append(pickle.load(self._file))
        return [np.stack(values) for values in zip(*by_sample, strict=True)]

    def put(self, keys: Sequence[_Key], outputs: Sequence[Array]) -> None:
        for index, key in enumerate(keys):
            offset = self._file.seek(0, os.SEEK_END)
            pickle.dump([values[index] for values in outputs], self._file)
            self._offsets[key] = offset

    def make_room(self) -> None:
        """Forgets everything once the file is over its limit."""
        if self._file.seek(0, os.SEEK_END) > _REMEMBERED_BYTES:
            self._offsets.clear()
            self._file.seek(0)
            self._file.truncate()
