"""Ends a `for_each` step whose join is met: the reducer, then the transition.

The item that meets the join ends the step. Where it cannot (its reducer fails, or is PHP's), its result is kept and
a new placeholder is left to do it.
"""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...compat import payloads
from ...compat.items import Entry, Items
from ...engine import budget
from ...engine.changes import ClearItemResults, Context
from ...engine.invoke import Call, Result
from ...engine.join import Join
from ...engine.run import Run
from ...jobs.attempt import COMPLETED, Continuation, Outcome, Verdict
from ...values import codec
from ...values.definitions import ITEM_MODES, ForEach
from ...values.errors import BudgetExceeded, InvalidState
from ...values.failure import Failure
from .. import advance, ending
from ..enqueue import add_jobs
from ..facts import Facts
from ..step_job import StepJob

log = logging.getLogger("queuety")

STOPPED_ITEMS = "stopped_items"
"""A note: a limit, a cap or the deadline has failed the run here. It lists the indexes of the items that it failed."""

Output = dict[str, Any] | Failure
"""The step's output, or why there is none."""


def join_of(step: ForEach, items: Items, *, adding: int | None = None) -> Join:
    """`adding` is the index of a success that is not counted yet."""
    mode = step.mode if step.mode in ITEM_MODES else "all"
    failed = items.failed - (adding is not None and items.has_failure(adding))
    return Join(len(items.items), items.succeeded + (adding is not None), failed, mode, step.quorum)


@dataclass(frozen=True)
class ForEachEnd:
    ctx: Context
    run: Run
    facts: Facts
    step: ForEach
    items: Items
    job: StepJob

    def output(self, result: Result, last: Entry | None = None) -> Output | Verdict:
        """A verdict if the reducer has to run first, as the job's continuation. `last` is not counted yet."""
        step, earlier = self.step, self.job.continuation
        aggregate = self._aggregate(last)
        output = {step.result_key or f"{step.label}_results": aggregate}
        if step.reducer is None:
            return output
        if (reducer := self.ctx.registry.get(step.reducer.name)) is None:
            return Failure(f"This worker does not have the reducer {step.reducer.name}.")
        if earlier and earlier.given == aggregate:
            return result.failure or output | result.output
        state = self.run.state.public | output
        copies = codec.copy_of(codec.encode([state, aggregate]))
        self.job.lend(copies[0], reducer.name, state)
        call = Call(reducer, partial(reducer.output, *copies, step.reducer.arguments()), self.job.output_of)
        return Verdict(
            Outcome.UNFINISHED, None, Continuation(call, aggregate, earlier.first_result if earlier else result)
        )

    def by_item(self, result: Result, output: Output) -> None:
        """The item's result is kept whatever becomes of the step."""
        self._bury_the_rest()
        if isinstance(output, Failure):
            self._postpone(output.message)
            return
        try:
            self._end(result, output)
        except BudgetExceeded as error:
            budget.note_exceeded(self.run.state, error)
            self.run.state.set_note(STOPPED_ITEMS, [])
            ending.fail(self.ctx, self.run, str(error), job=self.job.job)
        except InvalidState as error:
            self._postpone(str(error))

    def by_placeholder(self, result: Result) -> Verdict:
        ctx, job = self.ctx, self.job
        if ctx.lacks(*self.step.hooks()):
            job.complete(ctx, result)
            self.leave_to_placeholder()
            return COMPLETED
        output = self.output(result)
        if isinstance(output, Verdict):
            return output
        if isinstance(output, Failure):
            return job.fail(ctx, (self.run, self.facts), result, output)
        self._end(result, output)
        job.complete(ctx, result)  # Its log row comes after the run's own, where the plugin has it.
        return COMPLETED

    def leave_to_placeholder(self) -> None:
        ctx, step = self.ctx, self.step
        options = step.options._replace(delay=None)
        # PHP would take the mode `settled` for `all`, so that step waits for a Python worker with the reducer.
        if ctx.lacks(*step.hooks()) and step.mode != "settled":
            self.items.move_inside(self.facts.item_results)
            if ctx.settings.php_queues and not ctx.php_serves(options.queue or self.run.queue):
                options = options._replace(queue=ctx.settings.php_queues[0])
        add_jobs(ctx, self.run, step.placeholder, options, [payloads.for_placeholder(step.index, settle=True)])

    def _end(self, result: Result, output: dict[str, Any]) -> None:
        ctx, run, items, job = self.ctx, self.run, self.items, self.job
        # The items have paid for themselves. Only a placeholder that stands in for none is charged.
        decided = advance.decide(run, output, cost=0 if items.items else job.job.cost_units)
        self._bury_the_rest()
        states = run.state.public_text, decided.state.public_text
        if job.job.handler == self.step.placeholder:
            job.add_event(ctx, "step_completed", result, output, *states)
        else:
            job.add_closing_event(ctx, result, output, *states)
        if items.items:
            items.mark(settled=True)
        if items.bits is not None:  # Those results are now in the step's output, and only there.
            items.leave_table(self.facts.item_results)
            ctx.changes.writes.append(ClearItemResults(run.id))
        items.save(decided.state)
        advance.apply(ctx, run, decided, queue=job.job.queue)

    def _aggregate(self, last: Entry | None) -> dict[str, Any]:
        items = self.items
        results = items.results(self.facts.item_results) | ({last["index"]: last} if last else {})
        failed = items.failures(self.facts.item_results)
        failures = [failed[index] for index in sorted(failed) if index not in results]
        return {
            "mode": join_of(self.step, items).mode,
            "quorum": self.step.quorum,
            "total": len(items.items),
            "succeeded": len(results),
            "failed": len(failures),
            "settled": True,
            "winner": items.winner(results),
            "results": [results[index] for index in sorted(results)],
            "failures": failures,
        }

    def _postpone(self, cause: str) -> None:
        message = "Workflow #%d has its items, but cannot go on yet: %s"
        self.ctx.on_commit.append(partial(log.warning, message, self.run.id, cause))
        self.leave_to_placeholder()

    def _bury_the_rest(self) -> None:
        if join_of(self.step, self.items).unfinished > 0:
            self.ctx.changes.bury_open_jobs(self.run.id, "The step settled without this item.", self.ctx.now)
