"""How every wait works: a run is parked without a job, until its `check` has an answer or its time is up.

Most waits are a step. Rules with an `owner` park a run within a step, at a wait that is stored with the visit.
"""

import secrets
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar, NamedTuple, TypeVar

from ...compat import events, visits, workflow_definition
from ...compat.state import public
from ...engine import budget
from ...engine.changes import AddAction, Context, IndexWait
from ...engine.invoke import Result
from ...engine.run import Run
from ...jobs.attempt import COMPLETED, Verdict
from ...values import clock
from ...values.definitions import Step, Wait
from ...values.errors import BudgetExceeded, InvalidArgument, InvalidState
from ...values.failure import Failure
from ...values.statuses import WorkflowStatus
from ...values.waits import WaitVisit
from .. import advance, ending
from ..facts import Facts
from ..rules import rules_for
from ..step_job import StepJob
from .control import ControlRules

W = TypeVar("W", bound=Wait)

_BY_OWNER: dict[str, "type[WaitRules[Any]]"] = {}


class Satisfied(NamedTuple):
    output: dict[str, Any]
    notes: dict[str, Any] = {}  # noqa: RUF012
    by: str | None = None
    """Who sent the signal. Only a wait with an owner is told."""


def parked_at(run: Run) -> "WaitRules[Any] | None":
    """The rules of the wait at which a run is parked now."""
    if not run.is_waiting:
        return None
    visit, rules = visits.read(run.state), rules_for(run.step)
    if visit and visit.owner in _BY_OWNER:
        rules = _BY_OWNER[visit.owner](workflow_definition.read_step(run.current_step, visit.definition))
    return rules if isinstance(rules, WaitRules) and rules.parked_status is run.status else None


def visit_id(run: Run, facts: Facts) -> str:
    """Names the stay of a parked run at its wait."""
    return f"{run.id}-{_token(run, facts)}"


def _token(run: Run, facts: Facts) -> str:
    visit = visits.read(run.state)
    return visit.token if visit else f"{run.current_step}p{facts.parking[0] if facts.parking else 0}"


class WaitRules(ControlRules[W]):
    wait_type: ClassVar[str]
    parked_status: ClassVar[WorkflowStatus]
    owner: ClassVar[str | None] = None

    def __init_subclass__(cls, *, of: type[Step] | None = None, owner: str | None = None) -> None:
        super().__init_subclass__(of=of)
        if owner:
            cls.owner, _BY_OWNER[owner] = owner, cls

    # What a kind of wait defines.

    def check(self, run: Run, facts: Facts) -> Satisfied | Failure | None:
        """How the wait ends, or None if it goes on."""
        raise NotImplementedError

    def subscribe(self, ctx: Context, run: Run) -> tuple[list[str], dict[str, Any]]:
        """List what will wake the run. Returns what it waits for, and the details for its event."""
        raise NotImplementedError

    def unsubscribe(self, ctx: Context, run: Run) -> None:
        """Undo `subscribe`."""

    def note_expiry(self, run: Run, facts: Facts, visit: WaitVisit) -> None:
        """Keep what is needed to refuse a late answer."""

    def result_keys(self, facts: Facts) -> Collection[str]:
        """Where the state may hold the result of an earlier pass."""
        return [self.step.result_key] if self.step.result_key else facts.merged_keys

    @property
    def is_gate(self) -> bool:
        return False

    @property
    def title(self) -> str:
        return self.step.label

    # What a wait with an owner defines. The run is running again, and has no job.

    def go_on(self, ctx: Context, run: Run, outcome: Satisfied) -> None:
        raise NotImplementedError

    def go_on_expired(self, ctx: Context, run: Run) -> None:
        ending.fail(ctx, run, self._expiry_message)

    # What all kinds share.

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        if not self.try_to_end(ctx, run, facts):
            self.park(ctx, run, job.job.id)
        job.complete(ctx, result)
        return COMPLETED

    def park(self, ctx: Context, run: Run, job_id: int, *, show: Mapping[str, Any] | None = None) -> None:
        """`job_id` is that of the run's newest job at this step."""
        wait, event = events.parked(run.id, self.step, run.state.public_text, self.wait_type, *self.subscribe(ctx, run))
        visit = self._visit_from(secrets.token_hex(4), ctx.now)
        if self.owner:
            visit = visit._replace(owner=self.owner, definition=workflow_definition.write_step(self.step), show=show)
            ctx.changes.parked_runs.append(run.id)  # Its signal may have come already.
        visits.set_wait(run.state, wait)
        visits.write(run.state, visit)
        run.set(status=self.parked_status)
        ctx.changes.events.append(event)
        self.index(ctx, run, visit, job_id)

    def start_again(self, ctx: Context, run: Run) -> None:
        """Give the copy of a parked run a visit of its own, with the full time."""
        fresh = self._visit_from(secrets.token_hex(4), ctx.now)
        visit = (visits.read(run.state) or fresh)._replace(
            token=fresh.token, since=ctx.now, expires_at=fresh.expires_at
        )
        visits.write(run.state, visit)
        self.index(ctx, run, visit, 0)

    def index(self, ctx: Context, run: Run, visit: WaitVisit, job_id: int) -> None:
        ctx.changes.writes.append(IndexWait(run.id, run.current_step, job_id, self.is_gate, visit.expires_at))

    def visit(self, ctx: Context, run: Run, facts: Facts) -> WaitVisit:
        """That of a parked run. Where the plugin parked it, this follows from the event that it left."""
        since = facts.parking[1] if facts.parking else ctx.now
        return visits.read(run.state) or self._visit_from(_token(run, facts), since)

    def try_to_end(self, ctx: Context, run: Run, facts: Facts) -> bool:
        """End the wait if it is over, and tell whether it is. A budget that refuses the output raises."""
        outcome = self.check(run, facts)
        if isinstance(outcome, Failure):
            self.fail(ctx, run, outcome.message)
        elif outcome and self.owner:
            self._leave(ctx, run, outcome.notes)
            self.go_on(ctx, run, outcome)
        elif outcome:
            decided = advance.decide(run, public(outcome.output))
            states = run.state.public_text, decided.state.public_text
            ctx.changes.events.append(events.resumed(run.id, self.step, outcome.output, *states))
            self._move_on(ctx, run, decided, outcome.notes)
        return outcome is not None

    def reconsider(self, ctx: Context, run: Run, facts: Facts) -> bool:
        """`try_to_end` where there is no caller to tell, so that a refused output fails the run."""
        try:
            return self.try_to_end(ctx, run, facts)
        except (BudgetExceeded, InvalidArgument) as error:
            budget.note_exceeded(run.state, error)
            self.fail(ctx, run, str(error))
            return True

    def expire(self, ctx: Context, run: Run, facts: Facts) -> None:
        """End a wait whose time is up. What has arrived unnoticed still counts."""
        visit = self.visit(ctx, run, facts)
        if self.reconsider(ctx, run, facts):
            return
        gate = visit_id(run, facts) if self.is_gate else None
        ctx.changes.writes.append(AddAction(run.id, "expired", run.current_step, None, self.title, gate))
        self.note_expiry(run, facts, visit)
        if self.owner:
            self._leave(ctx, run, {})
            self.go_on_expired(ctx, run)
        elif self.step.on_expiry is None:
            self.fail(ctx, run, self._expiry_message)
        else:
            self._divert(ctx, run, facts)

    def fail(self, ctx: Context, run: Run, message: str) -> None:
        self._leave(ctx, run, {})
        ending.fail(ctx, run, message)

    def give_up(self, ctx: Context, run: Run, job: StepJob, failure: Failure) -> bool:
        if isinstance(failure.error, BudgetExceeded):
            # The plugin completes a wait's job before it looks at the wait, so the buried row has both times.
            ctx.changes.job_updates[job.job.id]["completed_at"] = ctx.now
        return True

    def _divert(self, ctx: Context, run: Run, facts: Facts) -> None:
        try:
            decided = advance.divert(run, self.step.on_expiry or "", without=self.result_keys(facts))
        except (BudgetExceeded, InvalidState) as error:
            budget.note_exceeded(run.state, error)
            self.fail(ctx, run, f"{self._expiry_message} {error}")
            return
        ctx.changes.events.append(events.expired(run.id, self.step, run.state.public_text, decided.state.public_text))
        self._move_on(ctx, run, decided, {})

    def _move_on(self, ctx: Context, run: Run, decided: advance.Advance, notes: Mapping[str, Any]) -> None:
        run.state = decided.state
        self._leave(ctx, run, notes)
        advance.apply(ctx, run, decided)

    def _leave(self, ctx: Context, run: Run, notes: Mapping[str, Any]) -> None:
        for key, note in notes.items():
            run.state.set_note(key, note)
        visits.set_wait(run.state, None)
        self.unsubscribe(ctx, run)
        if run.is_waiting:
            run.set(status=WorkflowStatus.RUNNING)

    def _visit_from(self, token: str, since: datetime) -> WaitVisit:
        seconds = self.step.expires_in
        return WaitVisit(token, since, None if seconds is None else since + timedelta(seconds=seconds))

    @property
    def _expiry_message(self) -> str:
        return f"The wait {self.title!r} expired after {clock.span(timedelta(seconds=self.step.expires_in or 0))}."
