"""One job for each item of a list, and one result for them all.

The placeholder expands the list, and the item that decides the outcome settles the step. Where that item
cannot (its reducer fails, or is PHP's), its result is kept and a new placeholder is left to do it.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from ... import store
from ...jobs.attempt import COMPLETED, DISCARDED, Outcome, Result, Verdict
from ...runtime.unit import Unit
from ...values import limits, phpjson, stored_options
from ...values.errors import BudgetExceeded, DoNotRetry, InvalidArgument, InvalidState
from ...values.failure import Failure
from ...values.options import JobOptions
from .. import advance, budgets, ending
from ..attempt import StepAttempt
from ..enqueue import add_jobs, resolve
from ..run import Run, public
from ..step import Hook, Progress
from .control import Control
from .item_book import BOOKS_KEY, Entry, ItemBook
from .shared_state import SharedState
from .single import require_handler

log = logging.getLogger("queuety")

MODES = ("all", "first_success", "quorum", "settled")
ITEM_KEY = "__for_each"
LARGE_ITEMS = 100
LARGE_BYTES = 2**21
"""A step is large past that many items, or when a copy of the state for each item would pass this size."""


class ForEach(Control):
    type = "for_each"

    @property
    def mode(self) -> str:
        return self.raw["mode"] if self.raw.get("mode") in MODES else "all"

    @property
    def handler(self) -> str:
        return self.text("class") or ""

    def handlers(self) -> Iterable[str]:
        return [self.handler]

    def hooks(self) -> Iterable[str]:
        return [reducer.name] if (reducer := self.hook("reducer")) else []

    def validate(self, unit: Unit, defaults: JobOptions) -> None:
        limits.text(self.handler, "handler (`class`)", limits.NAME)
        if self.raw.get("mode") not in (*MODES, None):
            raise InvalidArgument(f"The mode must be one of {', '.join(MODES)}.")
        if self.mode == "settled" and self._php_can_reach(unit, defaults):
            raise InvalidArgument(
                'The plugin does not know the mode "settled", so this step needs a queue that PHP does not serve, '
                'such as queue="python". If no PHP uses this database, pass settings=Settings(php_queues=()).'
            )

    def check_entry(self, state: dict[str, Any]) -> None:
        budgets.check(state, "max_for_each_items", len(phpjson.as_list(state.get(self.text("items_key") or ""))))

    def forget(self, run: Run) -> None:
        ItemBook.drop(run, self.index)

    def retry(self, unit: Unit, run: Run) -> None:
        if (book := ItemBook.of(run, self.index)) and not book.is_settled:
            book.failures.clear()
            book.mark(settled=False)
        self.enqueue(unit, run)

    def progress(self, unit: Unit, run: Run) -> Progress | None:
        book = ItemBook.of(run, self.index)
        return Progress(book.succeeded, len(book.failures), len(book.items)) if book and not book.is_settled else None

    def prepare(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        if attempt.job.handler == self.placeholder:
            super().prepare(unit, run, attempt)
            # Expanding needs no reducer, and where PHP does not come, nobody else would do it.
            if not attempt.payload.get("settle") and not unit.runtime.php_serves(attempt.job.queue):
                attempt.is_ours = run.is_ours(unit.registry)
            return
        require_handler(attempt)
        index, item = _item_of(attempt)
        if index is None:
            attempt.problem = attempt.problem or "The job's payload does not say which item it is for."
        fields = f'"item":{phpjson.encode(item)},"item_index":{phpjson.encode(index)}'
        attempt.start_context = f"{{{fields}}}"
        book = ItemBook.of(run, self.index)
        if book and _is_large(run, book):
            attempt.is_lean, attempt.shared, attempt.weight = True, public(run.state), 0
            attempt.input, attempt.start_context = (
                attempt.start_context,
                f'{{"item_index":{phpjson.encode(index)}}}',
            )
        else:
            attempt.input = f'{{"state":{attempt.state_text},{fields}}}'

    def call(self, attempt: StepAttempt) -> Any:
        if attempt.handler is None:
            return None
        index, item = _item_of(attempt)
        state = SharedState(attempt.shared) if attempt.is_lean else attempt.state()
        item = phpjson.normalize(item) if isinstance(item, (dict, list)) else item
        return attempt.output_of(attempt.handler.call(state, item, index))

    def succeed(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        if attempt.job.handler == self.placeholder:
            return super().succeed(unit, run, attempt, result)
        own = attempt.before_encore[0] if attempt.before_encore else result
        index, item = _item_of(attempt)
        book = ItemBook.of(run, self.index)
        if book is None or index is None or index >= len(book.items):
            raise DoNotRetry("The step has no record of this item.")
        if book.is_settled or book.has_result(index):
            attempt.bury(unit, "The step no longer needed this item.")
            return DISCARDED
        counters = budgets.charge(run.state, len(run.public_text), cost=attempt.job.cost_units)
        entry = {"index": index, "item": item, "output": own.output or [], "job_id": attempt.job.id}
        settles = self._is_satisfied(book, book.succeeded + 1, len(book.failures) - (index in book.failures))
        output: dict[str, Any] | Failure | None = None
        if settles and (output := self._output(unit, run, attempt, result, book, entry)) is None:
            return Verdict(Outcome.UNFINISHED)
        book.add_result(entry)
        if counters:
            run.set_private(budgets.COUNTERS_KEY, counters)
        attempt.complete(unit, own)
        context, text = (
            {"item_index": index} if attempt.is_lean else {"item_index": index, "item": item},
            run.public_text,
        )
        attempt.traced_event(unit, "step_item_completed", own, own.output, text, text, context=context)
        if output is not None:
            self._settle_by_item(unit, run, attempt, own, book, output)
        return COMPLETED

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        items = self.items(run.state)
        book = ItemBook.of(run, self.index)
        # PHP moves on to the step without clearing what an earlier pass left.
        if book is None or book.is_settled or book.items != items:
            self.check_entry(run.state)
            book = ItemBook.fresh(run, self.index, items)
            book.open(unit, outside=_is_large(run, book) and not self._php_can_reach(unit, run.defaults))
        if self._is_satisfied(book, book.succeeded, len(book.failures)):
            return self._settle_by_placeholder(unit, run, attempt, result, book)
        if self._is_impossible(book):
            count = f"it has {len(items)} items, and {len(book.failures)} failed"
            message = f"Step {self.label} cannot succeed in mode {self.mode}: {count}."
            attempt.bury(unit, message)
            ending.fail(unit, run, message, job_id=attempt.job.id)
            return Verdict(Outcome.BURIED, Failure(message))
        queued = {_index_in(text) for text in store.jobs.open_payloads(unit.tx, run.id, self.index)}
        skipped = queued | book.failures.keys()
        left = [index for index in range(len(items)) if index not in skipped and not book.has_result(index)]
        add_jobs(
            unit,
            run,
            self.handler,
            self.options,
            ({ITEM_KEY: {"item_index": i, "item": items[i]}} for i in left),
        )
        attempt.complete(unit, result)
        return COMPLETED

    def give_up(self, unit: Unit, run: Run, attempt: StepAttempt, failure: Failure) -> bool:
        index, item = _item_of(attempt)
        book = ItemBook.of(run, self.index)
        if book is None or index is None:
            return True
        if book.is_settled or book.has_result(index):
            return False
        book.add_failure({"index": index, "item": item, "error_message": failure.message, "job_id": attempt.job.id})
        if isinstance(failure.error, BudgetExceeded) or self._is_impossible(book):
            return True
        if self.mode == "settled" and self._is_satisfied(book, book.succeeded, len(book.failures)):
            self._leave_to_placeholder(unit, run)
        return False

    def _is_satisfied(self, book: ItemBook, succeeded: int, failed: int) -> bool:
        return succeeded + (failed if self.mode == "settled" else 0) >= self._needed(book)

    def _is_impossible(self, book: ItemBook) -> bool:
        return self.mode != "settled" and len(book.items) - len(book.failures) < self._needed(book)

    def _needed(self, book: ItemBook) -> int:
        if self.mode == "quorum":
            return stored_options.whole(self.raw.get("quorum"), 1) or 1
        return 1 if self.mode == "first_success" else len(book.items)

    def _php_can_reach(self, unit: Unit, defaults: JobOptions) -> bool:
        queues = (resolve(unit, name, self.options, defaults).queue for name in (self.placeholder, self.handler))
        return any(unit.runtime.php_serves(queue or "default") for queue in queues)

    def _output(
        self, unit: Unit, run: Run, attempt: StepAttempt, result: Result, book: ItemBook, last: Entry | None
    ) -> dict[str, Any] | Failure | None:
        """The step's output, or why there is none. None if the reducer has to run first, as the attempt's encore."""
        results, failures = book.all_results(unit), dict(book.failures)
        if last:
            results[last["index"]] = last
            failures.pop(last["index"], None)
        aggregate = {
            "mode": self.mode,
            "quorum": self.raw.get("quorum"),
            "total": len(book.items),
            "succeeded": len(results),
            "failed": len(failures),
            "settled": True,
            "winner": book.winner(results),
            "results": [results[index] for index in sorted(results)],
            "failures": [failures[index] for index in sorted(failures)],
        }
        output = {self.text("result_key") or f"{self.label}_results": aggregate}
        reducer = self.hook("reducer")
        if reducer is None:
            return output
        if reducer.name not in unit.registry:
            return Failure(f"This worker does not have the reducer {reducer.name}.")
        if attempt.before_encore and attempt.before_encore[1] == aggregate:
            return result.failure or output | result.output
        own = attempt.before_encore[0] if attempt.before_encore else result
        encore = partial(_reduce, attempt, reducer, public(run.state) | output, aggregate)
        unit.on_commit.append(partial(attempt.ask_encore, encore, own, aggregate))
        return None

    def _settle_by_item(
        self,
        unit: Unit,
        run: Run,
        attempt: StepAttempt,
        own: Result,
        book: ItemBook,
        output: dict[str, Any] | Failure,
    ) -> None:
        self._bury_the_rest(unit, run, book)
        try:
            if isinstance(output, Failure):
                raise InvalidState(output.message)
            decided = advance.decide(run, output)
        except BudgetExceeded as error:
            ending.fail(unit, run, str(error), job_id=attempt.job.id)
        except InvalidState as error:
            cause = str(error)
            unit.on_commit.append(
                lambda: log.warning("Workflow #%d has its items, but cannot go on yet: %s", run.id, cause)
            )
            self._leave_to_placeholder(unit, run)
        else:
            text = run.public_text
            attempt.traced_event(unit, "step_completed", own, output, text, decided.public_text, input=text)
            self._close(unit, run, book, decided)
            advance.apply(unit, run, decided, queue=attempt.job.queue)

    def _settle_by_placeholder(
        self, unit: Unit, run: Run, attempt: StepAttempt, result: Result, book: ItemBook
    ) -> Verdict:
        if any(name not in unit.registry for name in self.hooks()):
            attempt.complete(unit, result)
            self._leave_to_placeholder(unit, run)
            return COMPLETED
        output = self._output(unit, run, attempt, result, book, None)
        if output is None:
            return Verdict(Outcome.UNFINISHED)
        if isinstance(output, Failure):
            return attempt.fail(unit, result, output)
        # The items have paid for themselves. Only a placeholder that stands in for none is charged.
        decided = advance.decide(run, output, cost=0 if book.items else attempt.job.cost_units)
        self._bury_the_rest(unit, run, book)
        self._close(unit, run, book, decided)
        attempt.complete(unit, result, log=False)
        attempt.traced_event(unit, "step_completed", result, output, run.public_text, decided.public_text)
        advance.apply(unit, run, decided, queue=attempt.job.queue)
        attempt.log_completed(unit, result)  # After the run's own rows, where the plugin has it.
        return COMPLETED

    def _close(self, unit: Unit, run: Run, book: ItemBook, decided: advance.Advance) -> None:
        book.close(unit)
        decided.state[BOOKS_KEY] = run.state[BOOKS_KEY]

    def _bury_the_rest(self, unit: Unit, run: Run, book: ItemBook) -> None:
        if book.succeeded + len(book.failures) < len(book.items):
            unit.changes.bury_open_jobs(run.id, "The step settled without this item.", unit.now)

    def _leave_to_placeholder(self, unit: Unit, run: Run) -> None:
        options = replace(self.options, delay=None)
        is_foreign = any(name not in unit.registry for name in self.hooks())
        if is_foreign and unit.settings.php_queues and not unit.runtime.php_serves(options.queue or run.queue):
            options = replace(options, queue=unit.settings.php_queues[0])
        if is_foreign and (book := ItemBook.of(run, self.index)):
            book.bring_inside(unit)
        add_jobs(unit, run, self.placeholder, options, [{"step_index": self.index, "settle": True}])


def _is_large(run: Run, book: ItemBook) -> bool:
    count = len(book.items)
    return count > LARGE_ITEMS or (count > 1 and count * len(run.public_text) > LARGE_BYTES)


def _item_of(attempt: StepAttempt) -> tuple[int | None, Any]:
    fields = phpjson.as_map(attempt.payload.get(ITEM_KEY))
    return stored_options.whole(fields.get("item_index")), fields.get("item")


def _index_in(payload: str) -> int | None:
    fields = phpjson.as_map(phpjson.as_map(phpjson.decode_or_text(payload)).get(ITEM_KEY))
    return stored_options.whole(fields.get("item_index"))


def _reduce(attempt: StepAttempt, reducer: Hook, state: dict[str, Any], aggregate: dict[str, Any]) -> dict[str, Any]:
    handler = attempt.runtime.registry.get(reducer.name)
    assert handler is not None
    copies = phpjson.copy_of(phpjson.encode([state, aggregate]))
    return attempt.output_of(handler.call(*copies, reducer.arguments()))
