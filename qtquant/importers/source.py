"""An opened model, and all that is known of where it came from."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from qtquant.errors import RunError
from qtquant.files import FileVersion
from qtquant.findings import Code, Finding
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Constant, Model, Op
from qtquant.importers import tflite
from qtquant.importers.base import Framework, ImportOptions
from qtquant.importers.choice import importer_for
from qtquant.importers.original import Original
from qtquant.importers.sniff import Kind


@dataclass(frozen=True, eq=False)
class Source:
    """`Source(model)` wraps a graph that came from no file."""

    model: Model
    format: str = tflite.FORMAT
    kind: Kind = Kind.TFLITE
    version: FileVersion | None = None
    options: ImportOptions = field(default_factory=ImportOptions)
    # A `.tflite`'s bytes, as they were when it was opened.
    content: Constant | None = None
    findings: tuple[Finding, ...] = ()
    # Stays the same when the source crosses to another process, so caches go by it.
    id: str = field(default_factory=secrets.token_hex)
    # Loaded when it was opened. It cannot cross to another process, which loads its own.
    framework: Framework | None = None
    # As `Imported` has them.
    unsettled: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    follows_samples: bool = False

    @classmethod
    def of_bytes(cls, content: bytes) -> Source:
        file = TfliteFile.read(content)
        return cls(file.model, content=file.stored, findings=quantization_findings(file.model))

    @property
    def path(self) -> Path | None:
        return self.version.path if self.version else None

    @property
    def files(self) -> tuple[Path, ...]:
        """All that it was read from."""
        return self.version.files if self.version else ()

    @property
    def name(self) -> str:
        return self.path.name if self.path else "the model"

    @property
    def is_traced(self) -> bool:
        """Whether its graph was made by tracing, so that other input shapes may give a better one."""
        return self.kind is not Kind.TFLITE

    @property
    def interface(self) -> Model:
        """What samples are read against: the model, with the sizes that the importer chose open again. Never run it."""
        if not self.unsettled:
            return self.model
        graph = self.model.main
        opened = {name: replace(graph.tensors[name], open_shape=shape) for name, shape in self.unsettled.items()}
        return self.model.with_graph(0, replace(graph, tensors={**graph.tensors, **opened}))

    @cached_property
    def file(self) -> TfliteFile:
        """The source as a `.tflite`: its own bytes if it is one, and else the import, written."""
        if self.content:
            return TfliteFile(self.content, self.model)
        return TfliteFile.of_import(self.model) if self.is_traced else TfliteFile.write(self.model)

    @cached_property
    def original(self) -> Original:
        return Original(self.model, lambda: self.file, self._open_framework if self.is_traced else None)

    def _open_framework(self) -> Framework:
        if self.framework:
            return self.framework
        open_framework = importer_for(self.kind).open_framework
        if not (open_framework and self.version and self.version.is_current()):
            raise RunError(f"{self.name} has changed on disk")
        return open_framework(self.version.path, self.options, self.model)

    def __getstate__(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name not in ("file", "original")}
        return fields | {"framework": None}


def quantization_findings(model: Model) -> tuple[Finding, ...]:
    """What to know of a model that another tool has already quantized or compiled."""
    if model.is_compiled:
        text = "the model was compiled by Vela: it can be viewed, but only an Ethos-U runs it"
        return (Finding(Code.ALREADY_COMPILED, text),)
    for graph, node in model.nodes():
        if node.outputs and node.op is not Op.QUANTIZE and graph.tensors[node.output].quantization:
            text = (
                "the model is already quantized: view and compare it here, "
                "but convert its float source if you have that"
            )
            return (Finding(Code.ALREADY_QUANTIZED, text),)
    return ()
