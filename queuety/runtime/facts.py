"""Reads what the rules of a run's current step need, beside the run itself."""

from .. import store
from ..compat import visits
from ..compat.events import state_changes
from ..engine.run import Run
from ..store import server
from ..values import codec
from ..values.statuses import WorkflowStatus
from ..workflows.facts import NO_FACTS, NO_READS, Child, Facts, Reads
from ..workflows.rules import rules_for
from ..workflows.step_job import StepJob
from ..workflows.steps.wait import parked_at, visit_id
from . import signal_facts
from .runs import Runs


def read(runs: Runs, run: Run, job: StepJob | None = None) -> Facts:
    """`job` is the one whose result is to be recorded, if any."""
    reads = rules_for(run.step).reads(run, job)
    if (wait := parked_at(run)) and wait.owner:
        reads = reads._replace(signals=wait.reads(run, None).signals)
    if reads is NO_READS:
        return NO_FACTS
    facts, tx, step = of_visit(runs, run), runs.tx, run.current_step
    if reads.signals:
        signal_facts.read(runs, run, reads.signals, facts)
    if reads.awaited:
        _read_awaited(runs, reads, facts)
    if reads.child:
        facts.child = _read_child(runs, run)
    if reads.completed_jobs:
        facts.last_job_before = max(store.jobs.last_of_run(tx, run.id, not_at_step=step), _rewound(run, "job"))
        facts.completed_jobs = store.jobs.completed_of_step(tx, run.id, step, facts.last_job_before)
    if reads.open_payloads:
        facts.open_payloads = store.jobs.open_payloads(tx, run.id, step)
    if reads.item_results:
        facts.item_results = item_results(runs, run)
    if reads.flow:
        facts.flow = store.flows.digest(tx, run.id) is not None
        facts.children = store.workflows.active_children(tx, run.id)
    return facts


def of_visit(runs: Runs, run: Run) -> Facts:
    """Only what tells a parked run's visit, where its state does not."""
    is_needed = run.is_waiting and visits.read(run.state) is None
    event = store.waits.last_event(runs.tx, run.id, run.current_step, "workflow_waiting") if is_needed else None
    return Facts(parking=event and (event[0], server.utc_converter(runs.tx)(event[1])))


def visit_of(runs: Runs, run: Run) -> str | None:
    """The id of a run's stay at its wait, if it is at one."""
    return visit_id(run, of_visit(runs, run)) if run.is_waiting else None


def merged_keys(runs: Runs, run: Run) -> set[str]:
    """The keys to which earlier passes of the current wait gave their present values.

    From the history, since the plugin ends waits too. What came before the last expiry is gone, but for a rewind.
    """
    tx, step = runs.tx, run.current_step
    expiry = None if _rewound(run, "job") else store.waits.last_event(tx, run.id, step, "step_completed")
    passes = store.waits.settled_states(tx, run.id, step, expiry[0] if expiry else 0)
    changes = (change for states in passes for change in state_changes(*states) or ())
    return {each.key for each in changes if each.kind != "removed" and run.state.equals(each.key, each.after)}


def item_results(runs: Runs, run: Run) -> dict[int, dict[str, object]]:
    """Those of the current step's results that are kept outside the state."""
    items = run.items(run.current_step)
    stored = store.items.of_run(runs.tx, run.id) if items and items.has_rows else []
    return {entry["index"]: entry for entry in codec.copy_of(f"[{','.join(stored)}]")}


def _read_awaited(runs: Runs, reads: Reads, facts: Facts) -> None:
    statuses = store.workflows.statuses(runs.tx, reads.awaited)
    facts.awaited = {each: WorkflowStatus(statuses[each]) for each in reads.awaited if each in statuses}
    ended = [each for each, status in facts.awaited.items() if status.finished]
    completed = [each for each in ended if facts.awaited[each] is WorkflowStatus.COMPLETED]
    if len(completed) >= reads.results_from:
        facts.results = {each: run.state.public for each, run in runs.peek(completed).items()}
    elif failed := [each for each in ended if facts.awaited[each] is not WorkflowStatus.COMPLETED]:
        facts.first_error = store.workflows.error_of(runs.tx, failed[0])


def _read_child(runs: Runs, run: Run) -> Child | None:
    tx, found = runs.tx, store.workflows.last_child(runs.tx, run.id, run.current_step)
    if found is None or found[0] <= _rewound(run, "child"):
        return None
    child_id, locked = found[0], runs.locked.get(found[0])  # It may have ended in this very transaction.
    status = locked.status if locked else WorkflowStatus(found[1])
    if not status.finished:
        return Child(child_id, status)
    if status is not WorkflowStatus.COMPLETED:
        error = locked and locked.changed.get("error_message")
        return Child(child_id, status, error or store.workflows.error_of(tx, child_id))
    result = runs.peek([child_id])[child_id].state.public
    if locked:
        return Child(child_id, status, result=result)
    # The pass has had its placeholder if the run's last job is of this step.
    has_begun = store.jobs.last_of_run(tx, run.id) > store.jobs.last_of_run(tx, run.id, not_at_step=run.current_step)
    return Child(child_id, status, result=result, is_of_this_pass=has_begun)


def _rewound(run: Run, what: str) -> int:
    """The id of the last job or child from before the run was rewound."""
    return run.state.numbers_in_note("rewound").get(what, 0)
