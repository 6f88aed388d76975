"""The file that `results.save` writes: no class is pickled, and every released format opens."""

from bayesvs.results.saving.solutions import read, save

__all__ = ["read", "save"]
