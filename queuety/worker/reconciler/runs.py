"""The repairs of runs, and of the hooks that they owe."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from ...engine.run import Run
from ...runtime import facts
from ...runtime.bridge.from_php import CALL_FROM_PHP
from ...runtime.core import Unit
from ...runtime.workflows import control
from ...store import jobs, stranded, tasks, workflows
from ...values.definitions import ForEach
from ...values.errors import InvalidState
from ...values.rows import Row
from ...values.statuses import JobStatus, WorkflowStatus
from ...workflows import ending, hooks
from ...workflows.partition import is_held_back
from ...workflows.steps.wait import parked_at
from .repair import Ownership, Problem, Repair, RunRepair, lacking, lacking_for_failure

MOST_REPAIRS = 3
"""A step that strands its run every time would otherwise be run for ever."""

_ACTIVE = [status.value for status in WorkflowStatus if not status.finished]
_STOPPED = (WorkflowStatus.CANCELLED, WorkflowStatus.FAILED)


class OrphanedChildren(RunRepair):
    """An active child of one of our runs that the plugin has cancelled: its cancel does not reach children."""

    kind = "orphaned_child"
    scans = tuple(partial(stranded.children_of_cancelled_runs, status=status) for status in _ACTIVE)

    def examine_run(self, unit: Unit, run: Run) -> Problem | None:
        parent = unit.runs.get(run.parent_id)
        if run.status.finished or parent is None or parent.status is not WorkflowStatus.CANCELLED:
            return None
        if not Ownership(unit).has_run(parent.id):
            return None
        return Problem(
            f"Workflow #{run.id} is still active, though its parent, workflow #{parent.id}, was cancelled.",
            stranded.ended_at(unit.tx, parent.id),
            obstacle=lacking(hooks.lacking(unit.ctx, run, "cancel")),
        )

    def mend_run(self, unit: Unit, run: Run) -> None:
        ending.cancel_as_child(unit.ctx, run)


class OverdueRuns(RunRepair):
    """A run past its deadline. The deadline duty ends ours at once, and the plugin its own unless they wait."""

    kind = "overdue_run"
    scans = (stranded.overdue_runs,)

    def examine_run(self, unit: Unit, run: Run) -> Problem | None:
        deadline = workflows.deadlines(unit.tx, [run.id]).get(run.id)
        if run.status.finished or deadline is None or deadline > unit.now:
            return None
        return Problem(
            f"Workflow #{run.id} is still active after its deadline.",
            deadline,
            obstacle=lacking(hooks.lacking(unit.ctx, run, "deadline")) or lacking_for_failure(unit, run),
        )

    def mend_run(self, unit: Unit, run: Run) -> None:
        ending.miss_deadline(unit.ctx, run)


class IdleRuns(RunRepair):
    """A running workflow or flow that has neither a job nor an active child."""

    kind = "idle_run"
    why_left_to_php = f"{RunRepair.why_left_to_php} If its child has failed, retry that from PHP. Otherwise,"
    scans = (stranded.idle_runs,)

    def examine_run(self, unit: Unit, run: Run) -> Problem | None:
        if is_held_back(run):
            return None
        if run.status is not WorkflowStatus.RUNNING or not stranded.lacks_a_job(unit.tx, run.id):
            return None
        job = stranded.newest_job(unit.tx, run.id)
        keeps_stranding = stranded.repairs_at_step(unit.tx, run.id, run.current_step) >= MOST_REPAIRS
        return Problem(
            f"Workflow #{run.id} is running, but nothing will move it on from step {run.step.label}.",
            stranded.last_activity(unit.tx, run.id),
            job and job["id"],
            lacking_for_failure(unit, run),
            f"It has been mended {MOST_REPAIRS} times at this step." if keeps_stranding else None,
        )

    def mend_run(self, unit: Unit, run: Run) -> None:
        job = stranded.newest_job(unit.tx, run.id)
        if job and _should_have_failed(run, job):
            message = job["error_message"] or f"Job #{job['id']} was buried."
            ending.fail(unit.ctx, run, message, job=jobs.find(unit.tx, [job["id"]])[0])
            return
        try:
            control.move(unit, run)
        except InvalidState as error:
            ending.fail(unit.ctx, run, str(error))


def _should_have_failed(run: Run, job: Row) -> bool:
    """The plugin buries a job in one transaction and fails its run in the next. A rewind sets no `failed_at`."""
    is_item = isinstance(run.step, ForEach) and job["handler"] != run.step.placeholder
    is_buried = job["status"] == JobStatus.BURIED and job["failed_at"] is not None
    return is_buried and job["step_index"] == run.current_step and not is_item


class SatisfiedWaits(RunRepair):
    """A run that is parked although its signals have come, or the runs that it waits for have ended."""

    kind = "satisfied_wait"
    scans = (stranded.signalled_runs, stranded.runs_awaiting_ended_runs)

    def examine_run(self, unit: Unit, run: Run) -> Problem | None:
        if (wait := parked_at(run)) is None or wait.check(run, facts.read(unit.runs, run)) is None:
            return None
        return Problem(
            f"Workflow #{run.id} is waiting at step {run.step.label}, but what it waits for has already happened.",
            stranded.last_activity(unit.tx, run.id),
            obstacle=lacking_for_failure(unit, run),
        )

    def mend_run(self, unit: Unit, run: Run) -> None:
        if wait := parked_at(run):
            wait.reconsider(unit.ctx, run, facts.read(unit.runs, run))


class OwedHooks(RunRepair):
    """Our compensations and cancel or deadline hooks, which the plugin skipped when it ended a run."""

    kind = "owed_hooks"

    def candidates(self, since: datetime) -> Iterator[list[int]]:
        if any(True for _ in self.runtime.registry):
            for status in _STOPPED:
                yield from self.pages(partial(stranded.ended_runs_with_hooks, status=status.value, since=since))

    def examine_run(self, unit: Unit, run: Run) -> Problem | None:
        if run.status not in _STOPPED:
            return None
        owed = hooks.owed(unit.ctx, run, cause_of_end(unit, run))
        names = dict.fromkeys(each.hook.name for each in owed if each.hook.name in unit.registry)
        if not names or any(stranded.has_task(unit.tx, kind, run.id) for kind in (hooks.HOOKS, CALL_FROM_PHP)):
            return None
        if stranded.is_untouched_replay(unit.tx, run.id):
            return None
        problem = f"Workflow #{run.id} is {run.status}, and still owes a call of {', '.join(names)}."
        return Problem(problem, stranded.ended_at(unit.tx, run.id))

    def is_ours(self, unit: Unit, subject: int) -> bool:
        """The hooks are Python's, even if the run is PHP's."""
        return True

    def mend_run(self, unit: Unit, run: Run) -> None:
        hooks.schedule(unit.ctx, run, cause_of_end(unit, run), after_php=True)


def cause_of_end(unit: Unit, run: Run) -> hooks.Cause:
    if run.status is WorkflowStatus.CANCELLED:
        return "cancel"
    is_late = run.workflow.on_deadline and stranded.missed_its_deadline(unit.tx, run.id)
    return "deadline" if is_late or run.state.note("ended_by") == "deadline" else "failure"


class SpentTasks(Repair):
    """A task for hooks that are no longer owed: the plugin has since cancelled, retried or purged its run."""

    kind = "spent_task"
    noun = "workflow"
    revives_work = False
    scans = (partial(stranded.subjects_of_free_tasks, kind=hooks.HOOKS),)

    def examine(self, unit: Unit, subject: int) -> Problem | None:
        run = unit.runs.get(subject)
        if (run and _is_owing(unit, run)) or not stranded.has_task(unit.tx, hooks.HOOKS, subject):
            return None
        problem = f"Workflow #{subject} is listed as owing hooks that it no longer owes."
        return Problem(problem, stranded.ended_at(unit.tx, subject))

    def is_ours(self, unit: Unit, subject: int) -> bool:
        return True

    def lock(self, unit: Unit, subject: int) -> None:
        unit.runs.lock(subject)

    def mend(self, unit: Unit, subject: int) -> None:
        """If hooks of ours are left, `OwedHooks` finds them once the task is gone."""
        tasks.delete_unless_held(unit.tx, hooks.HOOKS, subject)


def _is_owing(unit: Unit, run: Run) -> bool:
    if not run.status.finished or (cause := cause_of_end(unit, run)) != run.state.note("ended_by"):
        return False
    return bool(hooks.owed(unit.ctx, run, cause))
