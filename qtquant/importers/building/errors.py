"""Why a node cannot be written. Each text is a clause that follows the node's name."""


class Unsupported(Exception):
    """The node is valid, and TFLite or qtquant lacks what it takes."""


class SizeNeeded(Unsupported):
    """It can be written only once the open sizes are fixed."""

    def __init__(self) -> None:
        super().__init__("needs a size that is open")


class Misfit(ValueError):
    """No runtime could compute it: its operands' shapes contradict it."""
