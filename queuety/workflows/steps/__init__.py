"""One module for each type of step."""

from . import (
    delay,
    for_each,
    parallel,
    repeat,
    run_workflow,
    signal_wait,
    single,
    start_workflows,
    workflow_wait,
)

__all__ = [
    "delay",
    "for_each",
    "parallel",
    "repeat",
    "run_workflow",
    "signal_wait",
    "single",
    "start_workflows",
    "workflow_wait",
]
