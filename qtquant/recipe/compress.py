"""The `[compress]` table."""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator, Field

from qtquant.recipe.section import Section, setting


def _not_one(clusters: int) -> int:
    if clusters == 1:
        raise ValueError("one cluster leaves nothing; use 0 for none, or 2 to 128")
    return clusters


Sparsity: TypeAlias = Annotated[float, Field(ge=0, le=0.99)]
Clusters: TypeAlias = Annotated[int, Field(ge=0, le=128), AfterValidator(_not_one)]


class CompressSettings(Section):
    sparsity: Sparsity = setting(0.0, "Sparsity", "The share of each layer's weights that is pruned to zero.")
    clusters: Clusters = setting(0, "Clusters", "The most distinct values in a layer's weights; 0 for no limit.")
    spare_sensitive_layers: bool = setting(
        True,
        "Spare sensitive layers",
        "Neither prune nor cluster depthwise layers and the first and last layer. Layer rules win.",
    )
    strip_names: bool = setting(
        False, "Shorten names", "Shorten inner tensor names. Inputs, outputs and signatures keep theirs."
    )
    lookup_tables: bool = setting(
        False,
        "Lookup tables",
        "Store clustered and low-bit weights as packed indices. Only the micro target loads the result.",
    )
