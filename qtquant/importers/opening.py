"""From a path to a checked source."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qtquant.errors import ModelError
from qtquant.files import FileVersion
from qtquant.graph import Model
from qtquant.importers.base import ImportOptions
from qtquant.importers.check import check_import
from qtquant.importers.choice import importer_for
from qtquant.importers.sniff import identify
from qtquant.importers.source import Source, quantization_findings
from qtquant.progress import SILENT, Progress

_log = logging.getLogger(__name__)


def open_source(path: Path, options: ImportOptions | None = None, progress: Progress = SILENT) -> Source:
    options = options or ImportOptions()
    progress.begin(f"Open {path.name}")
    try:
        kind, path = identify(path)
        imported = importer_for(kind).load(path, options)
        version = FileVersion.of(path, imported.companions)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or 'the file is truncated or damaged'}", repr(error)) from error
    findings = [*imported.findings, *quantization_findings(imported.model)]
    if imported.framework:
        findings += check_import(imported.model, imported.framework, path)
    _log.info("Opened %s as %s: %d operators", path, imported.format, len(imported.model.main.nodes))
    return Source(
        _with_open_inputs(imported.model, imported.unsettled),
        imported.format,
        kind,
        version,
        options,
        imported.content,
        tuple(findings),
        framework=imported.framework,
        is_provisional=bool(imported.unsettled),
    )


def _with_open_inputs(model: Model, shapes: Mapping[str, tuple[int, ...]]) -> Model:
    """So that samples are read at their own sizes, and not at those that the import assumed."""
    if not shapes:
        return model
    graph = model.main
    opened = {name: replace(graph.tensors[name], open_shape=shape) for name, shape in shapes.items()}
    return model.with_graph(0, replace(graph, tensors={**graph.tensors, **opened}))
