"""Drives a run for one job: asks the engine, does the work that it asks for, and commits each move."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

from ... import store
from ...engine.invoke import invoke
from ...engine.meter import DoesNotFit
from ...engine.offloading import sleep
from ...engine.registry import Handler
from ...engine.run import Run
from ...flows import calls, rows, runs, start
from ...flows.engine import Engine
from ...flows.model import NodeType
from ...flows.position import Move, NodeWork, NotBefore, Position, WorkResult
from ...flows.results import VisitStatus
from ...flows.runs import FlowAttempt
from ...values import clock
from ...values.errors import DatabaseUnavailable, DoNotRetry, InvalidArgument, Snooze
from ...values.limits import SECONDS
from ...values.rows import Task
from ...values.statuses import WorkflowStatus
from ...workflows import ending
from ..core import Runtime, Unit
from ..current import Current
from ..leases import LeaseLost
from ..spending import Spender
from ..workflows import spend
from ..writer import CANCEL_CHILD
from .stored import StoredRun, flow_of, subflow_result

Checkpoint = Callable[[Callable[[Unit], Any]], Any]

TURN_SECONDS = 1.0
"""After this long a job ends at the next commit, so that other jobs get their turn and a worker can stop."""
SHORT_WAIT = 1.0
"""Jobs are due in whole seconds, so the driver sleeps through a backoff or a poll's interval up to this long."""


class Handoff(NamedTuple):
    """What a job leaves, in the transaction that completes it."""

    move: Move | None = None
    wake: float = 0
    """When the next job is due. Infinite if only the end of a subflow will move the run."""
    launch: start.Launch | None = None
    cancel: int | None = None
    """A subflow that has run out of time."""


def drive(runtime: Runtime, attempt: FlowAttempt, checkpoint: Checkpoint) -> Callable[[Unit], None] | None:
    """Drive the run, unless another job is doing so. Returns a function that lists the handoff."""
    flow = runtime.db.read(lambda tx: flow_of(tx, attempt.run_id))

    def take_over(unit: Unit) -> StoredRun | None:
        run, row = unit.runs.lock(attempt.run_id), store.flows.position(unit.tx, attempt.run_id)
        if run is None or row is None or flow is None:
            raise DoNotRetry(runs.IS_A_COPY)
        other = row["driver"]
        if other not in (None, attempt.job.id) and store.jobs.statuses(unit.tx, [other]).get(other) == "processing":
            return None
        store.flows.move(unit.tx, run.id, row["revision"], {"driver": attempt.job.id, "ending": None})
        if run.state.get("outcome") is not None:  # It failed, and has been retried.
            run.state = run.state.with_public({"outcome": None})
            run.state.set_note(runs.OVER_CAP, None)
        return StoredRun(runtime.db, unit.runs, run, flow, row | {"revision": row["revision"] + 1})

    if (taken := checkpoint(take_over)) is None:
        return None
    driver = Driver(runtime, attempt, checkpoint, taken)
    return partial(driver.hand_off, driver.drive())


class Driver:
    def __init__(self, runtime: Runtime, attempt: FlowAttempt, checkpoint: Checkpoint, run: StoredRun) -> None:
        self._runtime, self._attempt, self._checkpoint, self._run = runtime, attempt, checkpoint, run
        self._engine = Engine(run.flow, run, runtime.settings.strict)
        self._waited_until = 0.0

    def drive(self) -> Handoff:
        # A job that follows a crash ends at its first commit, so that the next job counts crashes from zero.
        has_crashed = self._attempt.job.attempts > 1 or self._attempt.heartbeat.crashes
        turn_ends = clock.monotonic() + TURN_SECONDS
        while not (bool(self._run.ancestors) and self._runtime.db.read(self._run.is_orphaned)):
            step = self._engine.decide(self._run.position, self._now())
            if isinstance(step, NotBefore):
                if self._long_wait_ends(self._run.position):
                    return Handoff(wake=step.until)
                sleep(max(0.0, step.until - self._now()))
                self._waited_until = step.until
                continue
            move = self._perform(step) if isinstance(step, NodeWork) else step
            if isinstance(move, Handoff):
                return move
            if (wake := self._long_wait_ends(move.position)) or move.ending:
                return Handoff(move, wake)
            try:
                running = self._commit(move)
            except InvalidArgument as error:  # Too large for the server.
                if not (isinstance(step, NodeWork) and move.visit):
                    raise DoNotRetry(str(error)) from None
                return Handoff(self._settle(step, WorkResult(VisitStatus.FAILURE, error=str(error), final=True)))
            if not running or has_crashed or clock.monotonic() > turn_ends:
                break
        return Handoff()

    def hand_off(self, handoff: Handoff, unit: Unit) -> None:
        """List what the job leaves. The run then has ended, has a job, or waits for a subflow."""
        run, move, wake = unit.runs.require(self._run.id), handoff.move, handoff.wake
        if launch := handoff.launch:
            child = start.child(unit.ctx, launch.flow, launch.input, run, launch.queue or run.queue)
            unit.runs.insert_new()
            move = self._engine.started_child(launch.work, child.id)
        if move and self._write(unit, run, move) and move.ending:
            return
        if handoff.cancel:
            unit.changes.tasks.append(Task(CANCEL_CHILD, handoff.cancel))
        if self._run.ancestors and self._run.is_orphaned(unit.tx):
            ending.cancel_as_child(unit.ctx, run)
            return
        open_visit = (move or self._run).position.open_visit
        if open_visit and open_visit.child and not launch and subflow_result(unit.tx, open_visit.child):
            wake = 0
        if wake < inf:
            runs.schedule(unit.ctx, run, wake)

    def _now(self) -> float:
        # A wait counts in full even where the clock has been stopped, as in a test.
        return max(clock.unix(clock.precise()), self._waited_until)

    def _long_wait_ends(self, position: Position) -> float:
        """When the run wakes, if it is at a wait for which this job ends and a later one is scheduled. Otherwise 0."""
        open_visit = position.open_visit
        if open_visit is None or open_visit.wake is None:
            return 0
        is_sleep = self._run.flow.nodes[open_visit.node].type is NodeType.SLEEP
        return open_visit.wake if is_sleep or open_visit.wake - self._now() > SHORT_WAIT else 0

    def _settle(self, work: NodeWork, result: WorkResult) -> Move:
        return self._engine.settle(work, result, self._now())

    def _perform(self, work: NodeWork) -> Move | Handoff:
        if work.node.type is NodeType.SUBFLOW:
            return self._subflow(work)
        handler = self._runtime.registry.get(work.node.handler or "")
        if work.node.type is NodeType.DELIVERY:
            if handler is None or handler.kind == "job":
                return self._settle(work, WorkResult())
            error = f"{handler.name} is registered with @app.{handler.kind}, and a delivery needs @app.job."
        elif handler and handler.kind == "node":
            return self._call(handler, work)
        else:
            error = f"{work.node.handler} is not registered with @app.node."
        return self._settle(work, WorkResult(VisitStatus.FAILURE, error=error, final=True))

    def _call(self, handler: Handler, work: NodeWork) -> Move:
        runtime, attempt = self._runtime, self._attempt
        seconds = calls.timeout_of(handler, work, runtime.settings)
        attempt.output_on_timeout = partial(self._timed_out, work, seconds)
        current = _CurrentNode(runtime, attempt, handler, work)
        call = calls.call_of(handler, work)
        result = invoke(current._spender.metered(call) if attempt.payers else call, runtime.registry, current, seconds)
        attempt.output_on_timeout = None
        if attempt.meters:
            runtime.transact(partial(current._spender.settle, result=result))
        if result.failure and isinstance(result.failure.error, (DatabaseUnavailable, LeaseLost, DoesNotFit)):
            raise result.failure.error
        interpreted = calls.interpret(work, result)
        if interpreted is None:
            return self._engine.found_nothing(work, self._now())
        if isinstance(interpreted, Snooze):
            return self._engine.snoozed(work, self._now() + min(interpreted.seconds, SECONDS))
        return self._settle(work, interpreted)

    def _timed_out(self, work: NodeWork, seconds: float) -> Callable[[Unit], None]:
        error = f"The handler ran past its {seconds * 1000:.0f} ms. Raise timeoutMs, or do less."
        move = self._settle(work, WorkResult(VisitStatus.TIMEOUT, error=error))
        return partial(self.hand_off, Handoff(move, self._long_wait_ends(move.position)))

    def _subflow(self, work: NodeWork) -> Move | Handoff:
        child, wake = work.open_visit.child, inf if work.timeout is None else self._now() + work.timeout
        if child is None:
            launch = start.prepare_subflow(self._runtime.registry, work, self._run.depth)
            return self._settle(work, launch) if isinstance(launch, WorkResult) else Handoff(wake=wake, launch=launch)
        if result := self._runtime.db.read(partial(subflow_result, child_id=child)):
            return self._settle(work, result)
        if work.timeout is None or work.timeout > 0:
            return Handoff(wake=wake)
        # Time for which a cap has asked a person does not count, since a timeout wastes what the subflow has done.
        asked_until = self._runtime.read(partial(spend.asked_until, run_id=self._run.id))
        if (ends := asked_until + (work.node.timeout_ms or 0) / 1000) > self._now():
            return Handoff(wake=ends)
        error = f"Its subflow, run #{child}, outlasted timeoutMs and was cancelled."
        return Handoff(self._settle(work, WorkResult(VisitStatus.TIMEOUT, error=error)), cancel=child)

    def _commit(self, move: Move) -> bool:
        """Commit one move, and tell whether the run is to go on."""

        def write(unit: Unit) -> bool:
            run = unit.runs.require(self._run.id)
            self._write(unit, run, move)
            return run.status is WorkflowStatus.RUNNING

        running: bool = self._checkpoint(write)
        self._run.committed(move)
        return running

    def _write(self, unit: Unit, run: Run, move: Move) -> bool:
        if is_new := self._run.save(unit.tx, move):
            rows.list_changes(unit.ctx, run, self._run.flow, move, self._attempt.job)
        return is_new


class _CurrentNode(Current):
    def __init__(self, runtime: Runtime, attempt: FlowAttempt, handler: Handler, work: NodeWork) -> None:
        super().__init__(runtime, attempt, handler)
        self._work = work
        self._spender = Spender(runtime, attempt, handler, work.node.id)

    @property
    def attempt(self) -> int:
        return self._work.open_visit.attempt

    @property
    def max_attempts(self) -> int:
        return self._work.node.max_attempts

    @property
    def iteration(self) -> int:
        return self._work.open_visit.iteration

    @property
    def payload(self) -> dict[str, Any]:
        return self._work.params

    def _identity(self) -> object:
        return "visit", self.workflow_id, self._work.node.id, self.iteration
