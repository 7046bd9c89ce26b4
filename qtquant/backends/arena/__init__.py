"""The RAM that TensorFlow Lite Micro needs for a model, computed without Micro.

The arena's *head* holds activations and scratch, which come and go. Its *tail* holds what lasts.
"""

from qtquant.backends.arena.builds import Build, device_builds
from qtquant.backends.arena.estimate import Arena, arena_of, device_arena

__all__ = ["Arena", "Build", "arena_of", "device_arena", "device_builds"]
