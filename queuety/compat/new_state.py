"""The state that a run starts with: the user's keys, and its definition as the plugin would have stored it."""

from collections.abc import Mapping
from typing import Any

from ..values import codec
from ..values.definitions import WORKFLOW_DEFAULTS, Hook, Workflow
from ..values.errors import InvalidArgument
from . import phpjson, workflow_definition
from .state import CAPS, NOTES, PARTITIONING, RESERVED, Counters, State

# The optional keys that a dispatch writes, in the order in which the plugin writes them.
_HOOKS = ("_on_cancel", "_prune_state_after", "_step_outputs", "_deadline_seconds", "_on_deadline")
_BUDGET = ("_workflow_budget", "_workflow_counters", "_compensate_on_failure")
_FROM_BUILDER = ("_definition_hash", *_HOOKS, "_definition_version", "_idempotency_key", *_BUDGET)
_FROM_DATA = (*_HOOKS, "_definition_version", "_definition_hash", *_BUDGET, "_idempotency_key")


def new_state(workflow: Workflow, given: dict[str, Any], key: str | None = None, *, built: bool = False) -> State:
    """`built` is for a definition from a builder, which the plugin stores differently from one given as data."""
    if reserved := sorted(RESERVED & given.keys()):
        raise InvalidArgument(f"The state cannot have the key {reserved[0]}, which the engine keeps for itself.")

    def hook(value: Hook | None) -> Any:
        return value and (value.name if built else {"class": value.name, "payload": value.payload or {}})

    prune = workflow.prune_after if built else workflow.prune_after or None
    optional = {
        "_on_cancel": hook(workflow.on_cancel),
        "_prune_state_after": prune,
        "_step_outputs": None if prune is None else [],
        "_deadline_seconds": workflow.deadline_seconds if built else workflow.deadline_seconds or None,
        "_on_deadline": hook(workflow.on_deadline),
        "_definition_version": workflow.version,
        "_definition_hash": workflow.hash,
        "_idempotency_key": key,
        "_workflow_budget": workflow.limits or None,
        "_workflow_counters": Counters()._asdict() if workflow.limits else None,
        "_compensate_on_failure": workflow.compensate_on_failure or None,
    }
    defaults = workflow.options.over(WORKFLOW_DEFAULTS)
    fixed = {
        "_steps": [workflow_definition.write_step(step) for step in workflow.steps],
        "_queue": defaults.queue,
        "_priority": defaults.priority,
        "_max_attempts": defaults.max_attempts,
    }
    order = _FROM_BUILDER if built else _FROM_DATA
    notes = {CAPS: workflow.caps.written()} if workflow.caps else {}
    if partitioning := workflow.partitioning.written():
        notes[PARTITIONING] = partitioning
    own = {NOTES: notes} if notes else {}
    return State(given | fixed | {each: optional[each] for each in order if optional[each] is not None} | own)


def given_bytes(given: Mapping[str, Any]) -> int:
    """The size that `max_state_bytes` limits at dispatch, where keys that start with `_` count too."""
    return phpjson.size(codec.encode(given))
