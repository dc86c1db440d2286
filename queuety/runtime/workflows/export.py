"""Exports a run with its whole history, and imports such an export as a new run."""

from itertools import compress
from typing import Any

from ... import store
from ...compat import events
from ...compat import export as documents
from ...engine import caps, journal
from ...engine.changes import NewRuns
from ...engine.run import Run
from ...values import limits
from ...values.errors import InvalidArgument
from ...values.statuses import WorkflowStatus
from ...workflows import start, time_travel, used_signals
from ...workflows.steps.wait import parked_at
from ...workflows.steps.workflow_wait import WorkflowWaitRules
from .. import facts
from ..core import Unit


def export(unit: Unit, workflow_id: int) -> dict[str, Any]:
    tx = unit.tx
    if (row := store.workflows.get(tx, workflow_id)) is None:
        raise unit.runs.not_found(workflow_id)
    run = unit.runs.of_row(row)
    state = None if run.problem else time_travel.portable_state(run, facts.item_results(unit.runs, run))
    history = documents.History(
        store.history.events_of(tx, run.id),
        store.history.logs(tx, {"workflow_id": run.id}),
        store.signals.of_run(tx, run.id),
        store.artifacts.of_run(tx, run.id, content=True),
        store.chunks.of_run(tx, run.id),
        store.dependencies.of_run(tx, run.id),
    )
    document = documents.write(row, state, store.jobs.of_run(tx, run.id), history, unit.now)
    actions = store.actions.of_run(tx, run.id)
    if any(each.by or each.action == "expired" for each in actions):  # Otherwise it is the plugin's document.
        document["actions"] = [vars(each) | {"created_at": f"{each.created_at:%Y-%m-%d %H:%M:%S}"} for each in actions]
    if run.is_durable:
        document["journal"] = [entry.exported() for entry in store.journal.page(tx, run.id)]
    return document


def replay(unit: Unit, document: Any) -> int:
    """The new run goes on from where the exported one stood."""
    source = documents.read_source(document)
    run = _insert(unit, source)
    rules = parked_at(run)
    if run.is_waiting and rules is None:
        raise InvalidArgument(f"The export is {run.status}, but its step {run.current_step} is not such a wait.")
    _copy_history(unit, run, documents.read_history(document, run.id, unit.now))
    if run.is_durable:
        store.journal.add(unit.tx, run.id, journal.read_export(document.get("journal")))
    unit.changes.events.append(events.replayed(run.id, run.current_step, source.origin, run.state.public_text))
    if run.status is WorkflowStatus.RUNNING:
        time_travel.go_on(unit.ctx, run)
    elif rules:
        rules.start_again(unit.ctx, run)
    if isinstance(rules, WorkflowWaitRules):
        store.dependencies.add(unit.tx, run.id, run.current_step, rules.ids(run), unit.now)
        unit.changes.parked_runs.append(run.id)
    return run.id


def _insert(unit: Unit, source: documents.ExportedRun) -> Run:
    workflow = source.state.workflow
    start.validate(unit.ctx, workflow)
    step = limits.whole(source.current_step, "workflow.current_step", 0, len(workflow.steps))
    run = time_travel.copy_of(unit.ctx, source.name, "replay", source.state, source.status, step)
    caps.detach(run)
    if run.status is WorkflowStatus.COMPLETED:
        run.set(current_step=run.total_steps, completed_at=unit.now)
    elif run.status is WorkflowStatus.FAILED:
        run.set(failed_at=unit.now, error_message=source.error)
    unit.changes.new_runs.append(NewRuns([run], lambda: None))
    unit.follow_through()
    return run


def _copy_history(unit: Unit, run: Run, history: documents.History) -> None:
    tx, copy = unit.tx, store.history.copy_rows
    copy(tx, "workflow_events", history.events)
    copy(tx, "logs", history.logs)
    copy(tx, "workflow_dependencies", history.dependencies)
    copy(tx, "chunks", history.chunks)
    for row in history.artifacts:
        store.artifacts.put(tx, row, unit.now)
    used = used_signals.UsedSignals(run.id, run.state.map_note(used_signals.NOTE))
    are_used = [used.has(row.pop("id") or 0, row["signal_name"]) for row in history.signals]
    run.state.set_note(used_signals.NOTE, None)
    used_signals.pass_over(run, list(compress(copy(tx, "signals", history.signals), are_used)))
