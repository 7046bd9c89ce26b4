"""The first pass."""

from qtquant.passes.base import Pass

PREPARE = Pass("Prepare", lambda model, context: model)
