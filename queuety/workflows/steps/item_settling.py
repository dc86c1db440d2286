"""Ends a `for_each` step whose goal is met: the reducer, then the transition.

The item that meets the goal settles the step. Where it cannot (its reducer fails, or is PHP's), its result is
kept and a new placeholder is left to do it.
"""

import logging
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ...jobs.results import COMPLETED, Outcome, Result, Verdict
from ...runtime.unit import Unit
from ...values import phpjson
from ...values.errors import BudgetExceeded, InvalidState
from ...values.failure import Failure
from .. import advance, ending
from ..attempt import StepAttempt
from ..enqueue import add_jobs
from ..run import Run, public
from ..step import Hook
from .item_book import BOOKS_KEY, Entry, ItemBook

if TYPE_CHECKING:
    from .for_each import ForEach

log = logging.getLogger("queuety")

Output = dict[str, Any] | Failure
"""The step's output, or why there is none."""


@dataclass(frozen=True)
class Settling:
    unit: Unit
    run: Run
    step: "ForEach"
    book: ItemBook
    attempt: StepAttempt

    def output(self, result: Result, last: Entry | None = None) -> Output | None:
        """None if the reducer has to run first, as the attempt's encore. `last` is not in the book yet."""
        step, attempt = self.step, self.attempt
        results = self.book.all_results(self.unit)
        if last:
            results[last["index"]] = last
        aggregate = step.goal.aggregate(self.book, results)
        output = {step.text("result_key") or f"{step.label}_results": aggregate}
        reducer = step.hook("reducer")
        if reducer is None:
            return output
        if self._lacks_reducer:
            return Failure(f"This worker does not have the reducer {reducer.name}.")
        if attempt.before_encore and attempt.before_encore[1] == aggregate:
            return result.failure or output | result.output
        encore = partial(_reduce, attempt, reducer, public(self.run.state) | output, aggregate)
        self.unit.on_commit.append(partial(attempt.ask_encore, encore, attempt.own_result(result), aggregate))
        return None

    def by_item(self, result: Result, output: Output) -> None:
        unit, run, attempt = self.unit, self.run, self.attempt
        self._bury_the_rest()
        if isinstance(output, Failure):
            self._postpone(output.message)
            return
        try:
            decided = advance.decide(run, output)
        except BudgetExceeded as error:
            ending.fail(unit, run, str(error), job_id=attempt.job.id)
        except InvalidState as error:
            self._postpone(str(error))
        else:
            attempt.last_part_event(unit, result, output, run.public_text, decided.public_text)
            advance.apply(unit, run, self._close(decided), queue=attempt.job.queue)

    def by_placeholder(self, result: Result) -> Verdict:
        unit, run, attempt = self.unit, self.run, self.attempt
        if self._lacks_reducer:
            attempt.complete(unit, result)
            self.leave_to_placeholder()
            return COMPLETED
        output = self.output(result)
        if output is None:
            return Verdict(Outcome.UNFINISHED)
        if isinstance(output, Failure):
            return attempt.fail(unit, result, output)
        # The items have paid for themselves. Only a placeholder that stands in for none is charged.
        decided = advance.decide(run, output, cost=0 if self.book.items else attempt.job.cost_units)
        self._bury_the_rest()
        attempt.complete(unit, result, log=False)
        attempt.traced_event(unit, "step_completed", result, output, run.public_text, decided.public_text)
        advance.apply(unit, run, self._close(decided), queue=attempt.job.queue)
        attempt.log_completed(unit, result)  # After the run's own rows, where the plugin has it.
        return COMPLETED

    def leave_to_placeholder(self) -> None:
        unit, step = self.unit, self.step
        options = step.options._replace(delay=None)
        # PHP would take the mode `settled` for `all`, so that step waits for a Python worker with the reducer.
        if self._lacks_reducer and step.goal.mode != "settled":
            self.book.bring_inside(unit)
            if unit.settings.php_queues and not unit.runtime.php_serves(options.queue or self.run.queue):
                options = options._replace(queue=unit.settings.php_queues[0])
        add_jobs(unit, self.run, step.placeholder, options, [{"step_index": step.index, "settle": True}])

    @property
    def _lacks_reducer(self) -> bool:
        return any(name not in self.unit.registry for name in self.step.hooks())

    def _postpone(self, cause: str) -> None:
        message = "Workflow #%d has its items, but cannot go on yet: %s"
        self.unit.on_commit.append(partial(log.warning, message, self.run.id, cause))
        self.leave_to_placeholder()

    def _close(self, decided: advance.Advance) -> advance.Advance:
        self.book.close(self.unit)
        # A book that is new goes before the step's output, as the plugin orders them.
        state = decided.state | {BOOKS_KEY: self.run.state[BOOKS_KEY]}
        return decided._replace(state={key: None for key in self.run.state if key in state} | state)

    def _bury_the_rest(self) -> None:
        book = self.book
        if book.succeeded + len(book.failures) < len(book.items):
            self.unit.changes.bury_open_jobs(self.run.id, "The step settled without this item.", self.unit.now)


def _reduce(attempt: StepAttempt, reducer: Hook, state: dict[str, Any], aggregate: dict[str, Any]) -> dict[str, Any]:
    handler = attempt.runtime.registry.get(reducer.name)
    assert handler is not None
    copies = phpjson.copy_of(phpjson.encode([state, aggregate]))
    return attempt.output_of(handler.call(*copies, reducer.arguments()))
