"""Every kind of job and of task that a worker can meet, and the way from a row to its attempt."""

from collections.abc import Sequence

from ..flows.attempt import FlowAttempt
from ..jobs import callbacks, webhooks
from ..jobs import hooks as job_hooks
from ..jobs.attempt import Attempt
from ..jobs.plain import PlainAttempt
from ..machines import kept
from ..machines.attempt import ActionAttempt
from ..machines.machine import KEPT_EVENT
from ..runtime.core import Runtime
from ..runtime.followups import Chore
from ..runtime.unit import Unit
from ..values.rows import Job
from ..workflows import ending, hooks, run, waking
from ..workflows.attempt import StepAttempt
from . import purge

KINDS: tuple[type[Attempt], ...] = (
    FlowAttempt,
    StepAttempt,
    ActionAttempt,
    PlainAttempt,
)
"""A job is of the first kind that owns it."""

CHORES: dict[str, Chore] = {
    run.WAKE: waking.wake,
    ending.CANCEL_CHILD: waking.cancel_child,
    hooks.HOOKS: hooks.run,
    KEPT_EVENT: kept.deliver,
    webhooks.WEBHOOK: webhooks.deliver,
    purge.SIDE_ROWS: purge.delete_side_rows,
    callbacks.CALLBACKS: callbacks.run,
    job_hooks.FAILED: job_hooks.run_failed,
    job_hooks.CHAIN_CATCH: job_hooks.run_chain_catch,
}


def handlers(runtime: Runtime) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for kind in KINDS for name in kind.handlers(runtime)))


def load(unit: Unit, jobs: Sequence[Job]) -> list[Attempt]:
    """An attempt for each job, in the same order."""
    loaded = {attempt.job.id: attempt for kind, own in _by_kind(jobs) for attempt in kind.load(unit, own)}
    return [loaded[job.id] for job in jobs]


def lock_owners(unit: Unit, jobs: Sequence[Job]) -> None:
    for kind, own in _by_kind(jobs):
        kind.lock(unit, own)


def _by_kind(jobs: Sequence[Job]) -> list[tuple[type[Attempt], Sequence[Job]]]:
    groups: list[tuple[type[Attempt], Sequence[Job]]] = []
    for kind in KINDS:
        own: list[Job] = []
        others: list[Job] = []
        for job in jobs:
            (own if kind.owns(job) else others).append(job)
        if own:
            groups.append((kind, own))
        jobs = others
    return groups
