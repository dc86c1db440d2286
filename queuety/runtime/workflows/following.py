"""Follows a run: reads what is new, and waits on the shared poll when nothing is."""

from collections.abc import Iterator
from functools import partial
from operator import ne
from typing import Any, NamedTuple

from ... import store
from ...store.following import FollowedRow
from ...values import clock
from ...values.errors import WaitTimeout
from ...values.lease import Heartbeat
from ...values.rows import Row
from ...values.statuses import WorkflowStatus
from ...workflows.following import KINDS, Cursor, Follower, RunEvent
from ..core import Runtime, Unit
from ..runs import Runs

_PAGE = 200


class _NewRows(NamedTuple):
    position: FollowedRow
    events: list[Row]
    chunks: list[Row] | None
    """None while PHP may be moving them into the step's event."""


def follow(runtime: Runtime, cursor: Cursor, seconds: float) -> Iterator[RunEvent]:
    run_id, deadline = cursor.run_id, clock.monotonic() + seconds
    follower = Follower(cursor, runtime.read(partial(_step_names, run_id=run_id)))
    while True:
        before = follower.cursor
        new = runtime.read(partial(_new_rows, cursor=before))
        for row in new.events:
            yield from follower.of_event(row)
        if new.chunks is not None and not new.events:  # Otherwise they may be older than those events.
            yield from follower.of_chunks(new.chunks)
        was_discarded = before.chunks > follower.cursor.chunks
        if new.events or was_discarded or len(new.chunks or ()) == _PAGE:
            continue
        if WorkflowStatus(new.position.status).finished:
            if ending := runtime.read(partial(_ending, run_id=run_id, position=new.position)):
                yield from follower.end(*ending)
                return
            continue
        has_moved = partial(ne, new.position)
        if not runtime.poller.wait(store.following.positions, run_id, has_moved, deadline - clock.monotonic()):
            raise WaitTimeout(f"Workflow #{run_id} has not ended after {seconds:g} s.")


def _step_names(unit: Unit, run_id: int) -> list[str]:
    if (run := unit.runs.get(run_id)) is None:
        raise Runs.not_found(run_id)
    return [step.label for step in run.steps()]


def _new_rows(unit: Unit, cursor: Cursor) -> _NewRows:
    """These reads share no snapshot. In this order, a step that ended the run or cleared chunks is among the events."""
    tx, run_id = unit.tx, cursor.run_id
    if (position := store.following.positions(tx, [run_id]).get(run_id)) is None:
        raise Runs.not_found(run_id)
    may_stream = position.chunk_id or cursor.chunks
    job = store.following.newest_job(tx, run_id, position.current_step) if may_stream else None
    chunks = store.following.chunks_from(tx, run_id, job["id"], cursor.chunks - 1, _PAGE) if job else []
    events = store.following.events_after(tx, run_id, cursor.event_id, KINDS, _PAGE)
    # The plugin clears a step's chunks a moment before it commits the step.
    is_phps = job and job["status"] == "processing" and not Heartbeat.read(job["heartbeat_data"]).lease
    return _NewRows(position, events, None if is_phps and not chunks else chunks)


def _ending(unit: Unit, run_id: int, position: FollowedRow) -> tuple[dict[str, Any], object] | None:
    """The end's data and identity. None if the run has been retried or rewound since it was at this position."""
    row = store.workflows.get(unit.tx, run_id)
    if row is None or store.following.positions(unit.tx, [run_id]).get(run_id) != position:
        return None
    state = dict(unit.runs.of_row(row).state.public)
    data = {"status": row["status"], "state": state, "error": row["error_message"]}
    return data, (row["status"], store.jobs.last_of_run(unit.tx, run_id))
