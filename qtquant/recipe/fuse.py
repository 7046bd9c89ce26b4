"""The `[fuse]` table: one switch a rewrite."""

from qtquant.recipe.section import Section, setting


class FuseSettings(Section):
    constants: bool = setting(True, "Fold constants", "Compute ahead of time what does not depend on an input.")
