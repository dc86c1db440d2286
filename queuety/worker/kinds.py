"""Every kind of job and of task that a worker can meet, and the way from a row to its attempt."""

from collections.abc import Sequence
from typing import Any

from ..durable.children import RETRY_CHILD
from ..jobs.attempt import Attempt
from ..jobs.batch import CALLBACKS
from ..jobs.dispatch import ROUTE
from ..jobs.plain import CHAIN_CATCH, FAILED_HOOK
from ..machines.machine import KEPT_EVENT
from ..runtime import webhooks
from ..runtime.bridge import from_php, routing
from ..runtime.core import WAKE, Runtime, TaskHandler, Unit
from ..runtime.flows.kind import FlowKind
from ..runtime.jobs.kind import PlainKind, run_callbacks, run_chain_catch, run_failed
from ..runtime.kind import JobKind
from ..runtime.machines import sending
from ..runtime.machines.kind import ActionKind
from ..runtime.workflows import slots, tasks
from ..runtime.workflows.kind import StepKind
from ..runtime.writer import CANCEL_CHILD
from ..values.rows import Job
from ..values.webhooks import WEBHOOK
from ..workflows.hooks import HOOKS
from ..workflows.partition import ADMIT_RUNS
from . import purge

KINDS: tuple[JobKind[Any], ...] = (FlowKind(), StepKind(), ActionKind(), PlainKind())
"""A job is of the first kind that owns it."""

TASK_HANDLERS: dict[str, TaskHandler] = {
    WAKE: tasks.wake,
    CANCEL_CHILD: tasks.cancel_child,
    HOOKS: tasks.run_hooks,
    RETRY_CHILD: tasks.retry_child,
    KEPT_EVENT: sending.deliver_kept,
    ADMIT_RUNS: slots.admit,
    WEBHOOK: webhooks.deliver,
    purge.SIDE_ROWS: purge.delete_side_rows,
    CALLBACKS: run_callbacks,
    FAILED_HOOK: run_failed,
    CHAIN_CATCH: run_chain_catch,
    ROUTE: routing.route,
    from_php.CALL_FROM_PHP: from_php.run,
}

_BY_ATTEMPT = {kind.attempt_type: kind for kind in KINDS}


def of(attempt: Attempt) -> JobKind[Any]:
    return _BY_ATTEMPT[type(attempt)]


def owner(unit: Unit, attempt: Attempt) -> Any:
    return of(attempt).owner(unit, attempt)


def handlers(runtime: Runtime) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for kind in KINDS for name in kind.handlers(runtime.registry)))


def load(unit: Unit, jobs: Sequence[Job]) -> list[Attempt]:
    """An attempt for each job, in the same order."""
    loaded = {attempt.job.id: attempt for kind, own in _by_kind(jobs) for attempt in kind.load(unit, own)}
    return [loaded[job.id] for job in jobs]


def lock_owners(unit: Unit, jobs: Sequence[Job]) -> None:
    for kind, own in _by_kind(jobs):
        kind.lock(unit, own)


def lock_owners_of(unit: Unit, attempts: Sequence[Attempt]) -> None:
    present = set(map(type, attempts))
    for kind in KINDS:
        if kind.attempt_type in present:
            kind.lock(unit, [attempt.job for attempt in attempts if type(attempt) is kind.attempt_type])


def _by_kind(jobs: Sequence[Job]) -> list[tuple[JobKind[Any], Sequence[Job]]]:
    groups: list[tuple[JobKind[Any], Sequence[Job]]] = []
    for kind in KINDS:
        if own := list(filter(kind.owns, jobs)):
            groups.append((kind, own))
            jobs = [] if len(own) == len(jobs) else [job for job in jobs if not kind.owns(job)]
    return groups
