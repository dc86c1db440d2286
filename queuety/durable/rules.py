"""The one step of a durable function's run. Its jobs are the function's own, one for each turn, and its calls."""

from math import inf

from ..compat import events, payloads
from ..compat.events import Opening
from ..compat.state import Counters
from ..engine import budget, mistakes
from ..engine.changes import AddEntries, Context, ForgetEntries
from ..engine.invoke import Call, Result
from ..engine.join import Join
from ..engine.run import Run
from ..jobs.attempt import COMPLETED, Verdict
from ..values import clock, codec
from ..values.definitions import Durable, DurableCall
from ..values.errors import BudgetExceeded
from ..values.failure import Failure
from ..values.statuses import WorkflowStatus
from ..workflows import advance
from ..workflows.advance import merge
from ..workflows.facts import NO_READS, Facts, Reads
from ..workflows.hooks import Cause
from ..workflows.rules import StepRules
from ..workflows.step_job import StepJob
from . import calls, children, outcomes, turns, waits
from .requests import AwaitSignal, Blocked, Calls, Children, JournalMismatch, Raised, Returned, Sleep, Yielded


class DurableRules(StepRules[Durable], of=Durable):
    def reads(self, run: Run, job: StepJob | None) -> Reads:
        is_stray = job is not None and not turns.is_current(run, job)
        ids = [*map(int, children.awaited(run))]
        if not is_stray and (job or not ids):
            return waits.reads(run, job.wait) if job and job.wait else NO_READS
        # With `child`, retrying either a run or the one child that failed it revives both.
        child = not run.is_moving and children.awaits_only_the_newest(run)
        return Reads(awaited=ids, results_from=len(ids) + 1, child=child, open_payloads=is_stray)

    def detach(self, run: Run) -> None:
        turns.update(run, children=None, newest_child=None)

    def enqueue(self, ctx: Context, run: Run) -> None:
        turns.begin(ctx, run)

    def resume(self, ctx: Context, run: Run, facts: Facts) -> bool:
        is_idle = all(status.finished for status in facts.awaited.values())
        if is_idle:
            turns.begin(ctx, run)
        return is_idle

    def retry(self, ctx: Context, run: Run, facts: Facts) -> None:
        if children.awaited(run):
            children.retry(ctx, run)
        else:
            turns.begin(ctx, run)

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        mark = payloads.durable_mark(job.payload)
        if "position" in mark:
            job.is_obsolete = not turns.is_current(run, job)
            calls.prepare(job)
            return
        job.opening, job.timeout = Opening.of_handler(job.state_text), inf
        job.is_ours = job.handler is not None
        job.announced = mark.get("turn") != 1
        if job.handler and job.handler.kind != "durable":
            job.problem = f"{job.handler.name} is no longer registered with @app.durable."

    def call(self, job: StepJob) -> Call | None:
        return calls.call(job) if isinstance(job.step, DurableCall) else None

    def succeed(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        if not turns.is_current(run, job):
            job.complete(ctx, result, log=False)
            if len(facts.open_payloads) == 1:
                self.resume(ctx, run, facts)
        elif isinstance(job.step, DurableCall):
            entry, event = calls.success(job, result)
            ctx.changes.writes.append(AddEntries(run.id, [entry]))
            ctx.changes.events.append(event)
            job.complete(ctx, result)
            self._count(ctx, run, job, "succeeded")
        else:
            return self._end_turn(ctx, run, facts, job, result)
        return COMPLETED

    def give_up(self, ctx: Context, run: Run, job: StepJob, failure: Failure) -> bool:
        # The function must not be able to catch its own limit. A BudgetExceeded from a job's code is about another run.
        if isinstance(failure.error, BudgetExceeded) and (job.refusal or not isinstance(job.step, DurableCall)):
            turns.update(run, over_cap=failure.error.budget == "max_spend" or None)
            return True
        if not isinstance(job.step, DurableCall):
            # Nor may its parent catch a mismatch, since the run is to go on after a fix.
            is_mismatch = isinstance(failure.error, JournalMismatch)
            turns.update(run, over_cap=is_mismatch or None, error_class=failure.error_class)
            return True
        if turns.is_current(run, job):
            calls.give_up(ctx, job, failure)
            self._count(ctx, run, job, "failed")
        return False

    def child_ended(self, ctx: Context, run: Run, facts: Facts, ended: Run) -> None:
        if children.is_awaited(run, ended):
            children.take(ctx, run, ended)

    def stopped(self, run: Run, cause: Cause) -> None:
        turns.stop(run)

    def join(self, run: Run, facts: Facts) -> Join | None:
        join = turns.join(run)
        return join if join.total > 1 else None

    def explain(self, run: Run, facts: Facts) -> str | None:
        ids = list(children.awaited(run))
        others = f", and {len(ids) - 1} more" if len(ids) > 1 else ""
        return f"Waiting for its child, workflow #{ids[0]}{others}." if ids else None

    def _count(self, ctx: Context, run: Run, job: StepJob, outcome: str) -> None:
        """Count a call once it is journalled. Any earlier, one that is queued again by a retry would count twice."""
        if run.workflow.limits:
            transitions, cost, started = run.state.counters
            run.state.set_counters(Counters(transitions + 1, cost + job.job.cost_units, started))
        if turns.count(run, outcome):
            turns.begin(ctx, run)

    def _end_turn(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        match result.output:
            case Returned(value):
                output = {Durable.RESULT: value}
                state = merge(run.state, output, self.step.index)
                budget.check_size(state)
                return advance.finish(ctx, run, job, result, output, advance.Advance(state, self.step.index + 1))
            case Raised(failure) as raised:
                self._forget_cause(ctx, run, raised)
                return job.fail(ctx, (run, facts), result, failure)
            case Blocked() as blocked if run.status is WorkflowStatus.RUNNING:
                self._start(ctx, run, facts, job, blocked)
            case Yielded(until):
                turns.begin(ctx, run, until)
            case _:
                self.enqueue(ctx, run)
        job.complete(ctx, result, log=False)
        return COMPLETED

    def _start(self, ctx: Context, run: Run, facts: Facts, job: StepJob, blocked: Blocked) -> None:
        """Start what the function waits for, if the run's limits allow all of it."""
        request, first, missing = blocked.request, blocked.first, blocked.missing
        if isinstance(request, (Calls, Children)) and request.is_map:
            budget.check(run.state, "max_for_each_items", len(request.signatures))
        jobs = calls.rows(ctx, run, request, first, missing) if isinstance(request, Calls) else []
        runs = [children.new_runs(ctx, run, request, first, missing)] if isinstance(request, Children) else []
        cost, started = sum(each.cost_units for each in jobs), len(missing) * len(runs)
        counters = budget.charge(run.state, transitions=len(missing), cost=cost, started=started)
        run.state.set_counters(None if jobs else counters)
        ctx.changes.new_jobs += jobs
        ctx.changes.new_runs += runs
        if isinstance(request, Sleep):
            self._sleep(ctx, run, request, first)
        elif isinstance(request, AwaitSignal):
            waits.park(ctx, run, facts, request, first, job.job.id)
        else:
            turns.update(run, total=len(request.signatures), succeeded=len(request.signatures) - len(missing))

    def _sleep(self, ctx: Context, run: Run, request: Sleep, position: int) -> None:
        until = int(clock.unix(ctx.now)) + request.seconds
        ctx.changes.writes.append(AddEntries(run.id, [outcomes.succeeded(position, request.signatures[0], until)]))
        event = events.of_run("step_started", run.id, DurableCall(index=self.step.index, name="sleep"), "sleep")
        ctx.changes.events.append(event._replace(input=codec.encode({"seconds": request.seconds})))
        turns.begin(ctx, run, until)

    def _forget_cause(self, ctx: Context, run: Run, raised: Raised) -> None:
        """A retry goes back to the failure that ended the run. Replaying that would only end the run again."""
        failed = [entry for entry in raised.cause if entry.error]
        if not failed:
            return
        positions = [entry.position for entry in failed]
        ctx.changes.writes.append(ForgetEntries(run.id, positions, raised.cause[-1].position))
        children.await_again(run, failed)
        if raised.last and raised.last.position > raised.cause[-1].position:
            message = (
                f"After {failed[0].label} had failed, the function went on as far as {raised.last.label}. A retry goes "
                "back to the failure, and repeats nothing before it. If earlier work was undone, start a new run."
            )
            mistakes.keep(run, [message])
