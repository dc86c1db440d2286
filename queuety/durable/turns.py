"""A run's turns. In each, the function has one job, and then waits for the calls, children or signal that it asked for.

Every job names its turn. So a job that the plugin adds or revives is seen to be out of date, and runs nothing.
"""

from typing import Any

from ..compat import payloads
from ..engine.changes import Context
from ..engine.join import Join
from ..engine.run import Run
from ..values import clock
from ..values.definitions import Durable
from ..values.lease import new_token
from ..workflows.enqueue import add_jobs
from ..workflows.step_job import StepJob

_NOTE = "durable"
_LASTING = ("epoch", "depth", "newest_child")


def get(run: Run, key: str) -> Any:
    return run.state.map_note(_NOTE).get(key)


def update(run: Run, **values: Any) -> None:
    """None removes a key."""
    merged = run.state.map_note(_NOTE) | values
    run.state.set_note(_NOTE, {key: value for key, value in merged.items() if value is not None})


def begin(ctx: Context, run: Run, until: int = 0) -> None:
    """Give the function a job, due at a Unix time.

    The epoch changes whenever entries may have been forgotten, so that no process goes on from one of those.
    """
    step = run.step
    assert isinstance(step, Durable)
    turn, lasting = (get(run, "turn") or 0) + 1, {key: get(run, key) for key in _LASTING}
    run.state.set_note(_NOTE, None)
    update(run, **lasting | {"turn": turn, "epoch": lasting["epoch"] or new_token()})
    delay = max(0, until - int(clock.unix(ctx.now)))
    add_jobs(
        ctx, run, step.handler, step.options._replace(delay=delay), [payloads.with_durable_mark({}, {"turn": turn})]
    )


def count(run: Run, outcome: str) -> bool:
    """A call or a child has `succeeded` or `failed`. Tells whether it was the last that an active run waited for."""
    update(run, **{outcome: (get(run, outcome) or 0) + 1})
    return join(run).is_met and run.is_moving


def join(run: Run) -> Join:
    total, succeeded, failed = (get(run, key) or 0 for key in ("total", "succeeded", "failed"))
    return Join(total, succeeded, failed, "settled")


def stop(run: Run) -> None:
    """The run has failed or been cancelled."""
    update(run, **dict.fromkeys(("epoch", "total", "succeeded", "failed", "failure")))


def is_current(run: Run, job: StepJob) -> bool:
    mark = payloads.durable_mark(job.payload)
    return "turn" in mark and mark["turn"] == get(run, "turn")
