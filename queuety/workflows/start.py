"""Starting a run from a definition, in the portable form that the plugin calls a bundle."""

from datetime import timedelta
from typing import Any

from .. import store
from ..runtime.tracing import TRACE_KEY, Tracer
from ..runtime.unit import Unit
from ..values import limits, phpjson, stored_options
from ..values.errors import BudgetExceeded, InvalidArgument
from ..values.options import JobOptions
from ..values.rows import WorkflowRow
from . import budgets
from .enqueue import check_lengths
from .run import NOTES, Run, Runs
from .step import Hook, Step

MAX_NESTING = 32
"""How many levels of child workflows a definition may have."""

# The private keys that a dispatch writes, in the order in which the plugin writes them.
_HOOKS = ("_on_cancel", "_prune_state_after", "_step_outputs", "_deadline_seconds", "_on_deadline")
_BUDGET = (budgets.LIMITS_KEY, budgets.COUNTERS_KEY, "_compensate_on_failure")
_FROM_BUILDER = ("_definition_hash", *_HOOKS, "_definition_version", "_idempotency_key", *_BUDGET)
_FROM_BUNDLE = (*_HOOKS, "_definition_version", "_definition_hash", *_BUDGET, "_idempotency_key")
_RESERVED = frozenset(
    {*_FROM_BUNDLE, NOTES, "_steps", "_queue", "_priority", "_max_attempts", "_wait", "_waiting_for_signal"}
    | {"_for_each_steps", "_repeat_steps", "_compensation_stack", "_compensated", "_compensation_cause"}
)


def dispatch(unit: Unit, bundle: dict[str, Any], state: dict[str, Any], key: str | None, *, built: bool) -> int:
    """Start a run and return its id, or that of the run that has used `key` before."""
    validate(unit, bundle)
    if reserved := sorted(_RESERVED & state.keys()):
        raise InvalidArgument(f"The state cannot have the key {reserved[0]}, which the engine keeps for itself.")
    check_size(bundle, state)
    if key is not None and (known := store.keys.workflow_of(unit.tx, key)) is not None:
        return known
    run = insert(unit, bundle, state | private_state(bundle, key, built=built) | {NOTES: {"dispatched": True}})
    if key is not None:
        store.keys.take(unit.tx, key, run.id, unit.now)
    launch(unit, run)
    return run.id


def validate(unit: Unit, bundle: dict[str, Any], depth: int = 0) -> None:
    """Refuse a definition that does not fit the tables, or that could never finish."""
    steps = phpjson.as_list(bundle.get("steps"))
    if not 0 < len(steps) <= limits.STEPS:
        raise InvalidArgument(f"A workflow needs from 1 to {limits.STEPS} steps, and this one has {len(steps)}.")
    if depth > MAX_NESTING:
        raise InvalidArgument(f"Child workflows can be nested at most {MAX_NESTING} levels deep.")
    limits.text(_name(bundle), "workflow's name", limits.NAME)
    limits.whole(stored_options.whole(bundle.get("max_attempts"), 1) or 1, "max_attempts", 1, limits.ATTEMPTS)
    defaults = JobOptions(queue=limits.text(_queue(bundle), "queue name", limits.QUEUE))
    for index, stored in enumerate(steps):
        step = Step.of(index, stored)
        try:
            limits.text(step.label.strip() or "-", "name", limits.KEY)
            check_lengths(step.options)
            step.validate(unit, defaults)
            if nested := step.nested():
                validate(unit, {"queue": defaults.queue} | nested, depth + 1)
        except InvalidArgument as error:
            raise InvalidArgument(f"Step {index}: {error}") from None


def check_size(bundle: dict[str, Any], state: dict[str, Any]) -> None:
    limit = budgets.limits(bundle.get("workflow_budget")).get("max_state_bytes")
    if limit and (size := len(phpjson.encode(state))) > limit:
        raise BudgetExceeded("max_state_bytes", limit, size)


def private_state(bundle: dict[str, Any], key: str | None = None, *, built: bool = False) -> dict[str, Any]:
    """The keys in which a run keeps its definition."""
    least = 0 if built else 1
    prune = stored_options.whole(bundle.get("prune_after"), least)
    budget = budgets.limits(bundle.get("workflow_budget"))
    optional: dict[str, Any] = {
        "_on_cancel": _hook(bundle.get("cancel_handler"), built),
        "_prune_state_after": prune,
        "_step_outputs": None if prune is None else [],
        "_deadline_seconds": stored_options.whole(bundle.get("deadline_seconds"), least, limits.SECONDS),
        "_on_deadline": _hook(bundle.get("deadline_handler"), built),
        "_definition_version": stored_options.name(bundle.get("definition_version")),
        "_definition_hash": stored_options.name(bundle.get("definition_hash")),
        "_idempotency_key": key,
        budgets.LIMITS_KEY: budget or None,
        budgets.COUNTERS_KEY: budgets.counters({}) if budget else None,
        "_compensate_on_failure": bool(bundle.get("compensate_on_failure")) or None,
    }
    attempts = bundle.get("max_attempts")
    return {
        "_steps": phpjson.as_list(bundle.get("steps")),
        "_queue": _queue(bundle),
        "_priority": stored_options.priority(bundle.get("priority")) or 0,
        "_max_attempts": max(attempts, 1) if type(attempts) is int else 3,
    } | {name: optional[name] for name in (_FROM_BUILDER if built else _FROM_BUNDLE) if optional[name] is not None}


def insert(unit: Unit, bundle: dict[str, Any], state: dict[str, Any], **columns: Any) -> Run:
    """Insert a run's row, at once, since others need its id. Nothing moves it until `launch`."""
    if tracer := unit.registry.tracer:
        state = _traced(unit, tracer, bundle, state, columns.get("parent_workflow_id"))
    deadline = stored_options.whole(state.get("_deadline_seconds"), 0, limits.SECONDS)
    values: dict[str, Any] = {
        "name": _name(bundle)[: limits.NAME],
        "status": "running",
        "state": phpjson.encode(state, what="state", max_depth=phpjson.MAX_DEPTH - 1),
        "current_step": 0,
        "total_steps": len(phpjson.as_list(state.get("_steps"))),
        "parent_workflow_id": None,
        "parent_step_index": None,
        "started_at": unit.now,
        "deadline_at": None if deadline is None else unit.now + timedelta(seconds=deadline),
    } | columns
    workflow_id = store.workflows.insert(unit.tx, values)
    return Run(WorkflowRow(workflow_id, *(values[column] for column in WorkflowRow._fields[1:])))


def launch(unit: Unit, run: Run) -> None:
    unit.part(Runs).adopt(run)
    run.log(unit, "workflow_started")
    run.step.enqueue(unit, run)


def inherited_notes(parent: Run) -> dict[str, Any]:
    """A child is Python's work if its parent is."""
    return {NOTES: {"dispatched": True}} if parent.note("dispatched") else {}


def _traced(
    unit: Unit, tracer: Tracer, bundle: dict[str, Any], state: dict[str, Any], parent_id: int | None
) -> dict[str, Any]:
    """The state with a trace context in its notes. A child's continues the trace of its parent."""
    parent_id = parent_id or stored_options.whole(state.get("_started_by_workflow_id"), 1)
    parent = unit.part(Runs).peek([parent_id]).get(parent_id) if parent_id else None
    context = tracer.dispatching(unit, _name(bundle), _queue(bundle), parent and parent.note(TRACE_KEY))
    return state | {NOTES: phpjson.as_map(state.get(NOTES)) | {TRACE_KEY: context}} if context else state


def _hook(reference: Any, built: bool) -> Any:
    """The plugin stores a builder's hook as its name, and a bundle's in the long form."""
    hook = Hook.of(reference)
    return hook and (hook.name if built else {"class": hook.name, "payload": hook.payload})


def _name(bundle: dict[str, Any]) -> str:
    return stored_options.name(bundle.get("name")) or "workflow"


def _queue(bundle: dict[str, Any]) -> str:
    return stored_options.name(bundle.get("queue")) or "default"
