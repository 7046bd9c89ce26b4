"""The `[memory]` table."""

from qtquant.recipe.section import Section, setting

# Micro joins at most ten tensors at once, and beyond this the halos outweigh the patches.
MOST_TILES = 8


class MemorySettings(Section):
    plan: bool = setting(True, "Store a plan", "For the target micro: store the arena's layout in the file.")
    reorder: bool = setting(
        True, "Order branches", "For the target micro: run branches in the order that needs the least RAM."
    )
    tiles: int = setting(
        0,
        "Tiles a side",
        "For Micro and the Ethos-U: run the first layers in this many tiles a side, for less RAM and more arithmetic.",
        ge=0,
        le=MOST_TILES,
    )
    tiled_through: str = setting(
        "",
        "Last tiled layer",
        "With tiles, the layer after which they are joined. If unset, the one that needs the least RAM.",
    )
