"""The rules for workflows: how a run starts, moves from step to step, waits and ends."""

from . import steps  # noqa: F401 (each step type registers itself)
