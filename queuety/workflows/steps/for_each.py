"""One job for each item of a list, and one result for them all. The placeholder expands the list."""

from collections.abc import Iterable

from ...compat import payloads
from ...compat.events import Opening
from ...compat.items import Items
from ...compat.state import MAY_OUTGROW, State
from ...engine import budget
from ...engine.changes import ClearItemResults, Context
from ...engine.invoke import Call, Result
from ...engine.join import Join
from ...engine.run import Run
from ...jobs.attempt import COMPLETED, DISCARDED, Outcome, Verdict
from ...values import codec, limits
from ...values.definitions import ITEM_MODES, ForEach, Parallel
from ...values.errors import BudgetExceeded, DoNotRetry, InvalidArgument
from ...values.failure import Failure
from ...values.options import JobOptions
from .. import ending
from ..enqueue import add_jobs, resolve
from ..facts import NO_READS, Facts, Reads
from ..hooks import Cause
from ..step_job import StepJob
from .control import ControlRules
from .for_each_end import STOPPED_ITEMS, ForEachEnd, join_of
from .shared_state import SharedState

LARGE_ITEMS = 100
LARGE_BYTES = 2**21
"""A step is large past that many items, or when a copy of the state for each item would pass this size."""


class ForEachRules(ControlRules[ForEach], of=ForEach):
    def validate(self, ctx: Context, defaults: JobOptions) -> None:
        limits.text(self.step.handler, "handler (`class`)", limits.NAME)
        if self.step.mode not in ITEM_MODES:
            raise InvalidArgument(f"The mode must be one of {', '.join(ITEM_MODES)}.")
        if self.step.mode == "settled" and self._php_can_reach(ctx, defaults):
            raise InvalidArgument(
                'The plugin does not know the mode "settled", so this step needs a queue that PHP does not serve, '
                'such as queue="python". If no PHP uses this database, pass settings=Settings(php_queues=()).'
            )

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        if job is None:
            return NO_READS
        items, is_placeholder = run.items(self.step.index), job.job.handler == self.step.placeholder
        may_end = items and items.has_rows and join_of(self.step, items, adding=-1).is_met
        return (
            Reads(open_payloads=is_placeholder, item_results=bool(may_end)) if may_end or is_placeholder else NO_READS
        )

    def check_entry(self, run: Run, state: State) -> None:
        budget.check(run.state, "max_for_each_items", len(state.list_at(self.step.items_key)))

    def forget(self, run: Run) -> None:
        run.drop_items(self.step.index)
        run.state.set_note(STOPPED_ITEMS, None)

    def resume(self, ctx: Context, run: Run, facts: Facts) -> bool:
        # A new placeholder would find this out too, but not if PHP took it.
        if (join := self.join(run, facts)) and join.is_impossible:
            ending.fail(ctx, run, self._why_impossible(join))
        else:
            self.enqueue(ctx, run)
        return True

    def retry(self, ctx: Context, run: Run, facts: Facts) -> None:
        items, stopped = run.items(self.step.index), run.state.note(STOPPED_ITEMS)
        run.state.set_note(STOPPED_ITEMS, None)
        if items and not items.is_settled:
            # The items that have failed by themselves are finished work, unless they are why the run failed.
            items.forget_failures(stopped)
            if join_of(self.step, items).is_impossible:
                items.forget_failures()
        self.enqueue(ctx, run)

    def join(self, run: Run, facts: Facts) -> Join | None:
        items = run.items(self.step.index)
        return join_of(self.step, items) if items and not items.is_settled else None

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        if job.job.handler == self.step.placeholder:
            super().prepare(ctx, run, job)
            # Expanding needs no reducer, and where PHP does not come, nobody else would do it.
            if not payloads.is_settling(job.payload) and not ctx.php_serves(job.job.queue):
                job.is_ours = run.is_ours(ctx.registry, on_php_queue=False)
            return
        job.require_handler()
        index, item = job.item = payloads.item_of(job.payload)
        if index is None:
            job.problem = job.problem or "The job's payload does not say which item it is for."
        if (items := run.items(self.step.index)) and _is_large(run, len(items.items)):
            job.shared_state, job.weight = run.state.public, 0
        job.opening = Opening.of_item(job.state_text if job.shared_state is None else None, index, item)

    def call(self, job: StepJob) -> Call | None:
        if job.handler is None:
            return None
        index, item = job.item
        state = job.state() if job.shared_state is None else SharedState(job.shared_state)
        return job.handler_call(state, codec.normalize(item) if isinstance(item, (dict, list)) else item, index)

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        items = self._items_of_this_pass(ctx, run)
        join = join_of(self.step, items)
        if join.is_met:
            return ForEachEnd(ctx, run, facts, self.step, items, job).by_placeholder(result)
        if join.is_impossible:
            message = self._why_impossible(join)
            job.bury(ctx, message)
            ending.fail(ctx, run, message, job=job.job)
            return Verdict(Outcome.BURIED, Failure(message))
        queued = {payloads.item_of(payloads.read(text).values)[0] for text in facts.open_payloads}
        missing = (
            payloads.for_item(index, item)
            for index, item in enumerate(items.items)
            if index not in queued and not items.has_failure(index) and not items.has_result(index)
        )
        add_jobs(ctx, run, self.step.handler, self.step.options, missing)
        job.complete(ctx, result)
        return COMPLETED

    def succeed(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        if job.job.handler == self.step.placeholder:
            return super().succeed(ctx, run, facts, job, result)
        (index, item), items = job.item, run.items(self.step.index)
        if items is None or index is None or index >= len(items.items):
            raise DoNotRetry("The step has no record of this item.")
        if items.is_settled or items.has_result(index):
            job.bury(ctx, "The step no longer needed this item.")
            return DISCARDED
        own = job.continuation.first_result if job.continuation else result
        counters = budget.charge(run.state, cost=job.job.cost_units)
        if items.bits is None and items.succeeded and len(run.stored_text) > min(LARGE_BYTES, ctx.longest_state // 4):
            self._move_results_outside(ctx, run, items)
        entry = {"index": index, "item": item, "output": own.output or {}, "job_id": job.job.id}
        is_last = join_of(self.step, items, adding=index).is_met
        end = ForEachEnd(ctx, run, facts, self.step, items, job) if is_last else None
        output = end.output(result, entry) if end else {}
        if isinstance(output, Verdict):
            return output
        items.add_result(entry)
        run.state.set_counters(counters, are_stored_elsewhere=items.bits is not None)
        job.complete(ctx, own)
        job.add_event(ctx, "step_item_completed", own, own.output, run.state.public_text, run.state.public_text)
        if end:
            end.by_item(own, output)
        elif run.item_marks and run.item_marks.size > ctx.longest_state * 2 and not run.state.note(MAY_OUTGROW):
            ending.fail(ctx, run, self._why_too_large(run.item_marks.size), job=job.job)
        return COMPLETED

    def give_up(self, ctx: Context, run: Run, job: StepJob, failure: Failure) -> bool:
        (index, item), items = job.item, run.items(self.step.index)
        if items and index is not None and (items.is_settled or items.has_result(index)):
            return False
        if is_limit := isinstance(failure.error, BudgetExceeded):
            run.state.set_note(STOPPED_ITEMS, [] if index is None else [index])
        if items is None or index is None:
            return True
        items.add_failure({"index": index, "item": item, "error_message": failure.message, "job_id": job.job.id})
        join = join_of(self.step, items)
        if is_limit or join.is_impossible:
            return True
        if self.step.mode == "settled" and join.is_met:
            ForEachEnd(ctx, run, Facts(), self.step, items, job).leave_to_placeholder()
        return False

    def stopped(self, run: Run, cause: Cause) -> None:
        if cause == "deadline":
            run.state.set_note(STOPPED_ITEMS, [])

    def _items_of_this_pass(self, ctx: Context, run: Run) -> Items:
        listed, items = self.list_at(ctx, run, self.step.items_key), run.items(self.step.index)
        # PHP moves on to the step without clearing what an earlier pass left.
        if items is None or items.is_settled or items.items != listed:
            self.check_entry(run, run.state)
            items = run.open_items = Items.new(run.id, self.step.index, listed)
            ctx.changes.writes.append(ClearItemResults(run.id))
            run.item_marks = None
            if _is_large(run, len(listed)):
                self._move_results_outside(ctx, run, items)
            items.save(run.state)
        elif listed:
            items.mark(settled=False)
            run.state.is_changed |= items.bits is not None  # PHP may have retried it, unseen by workers' caches.
        return items

    def _move_results_outside(self, ctx: Context, run: Run, items: Items) -> None:
        if not self._php_can_reach(ctx, run.defaults):
            items.move_outside()
            if not _php_may_read(ctx, run):
                run.state.set_note(MAY_OUTGROW, True)

    def _why_impossible(self, join: Join) -> str:
        counts = f"it has {join.total} items, and {join.failed} failed"
        return f"Step {self.step.label} cannot succeed in mode {join.mode}: {counts}."

    def _why_too_large(self, size: int) -> str:
        return (
            f"The results of step {self.step.label} have {size} bytes so far, more than the server's "
            "max_allowed_packet, and PHP may have to read them. They are kept: raise that setting and retry the run. "
            "Or return references, such as the keys of artifacts."
        )

    def _php_can_reach(self, ctx: Context, defaults: JobOptions) -> bool:
        step = self.step
        queues = (resolve(ctx, name, step.options, defaults).queue for name in (step.placeholder, step.handler))
        is_phps = step.handler not in ctx.registry and ctx.bridge().may_have(step.handler)
        return is_phps or _php_serves_any(ctx, queues, is_known=step.handler in ctx.registry)


def _php_serves_any(ctx: Context, queues: Iterable[str | None], *, is_known: bool) -> bool:
    """A handler that this process does not know is itself a sign of PHP."""
    return any(ctx.php_serves(queue or "default") for queue in queues) and (not is_known or ctx.has_php())


def _php_may_read(ctx: Context, run: Run) -> bool:
    """Whether PHP might run any part of the run."""
    if not ctx.has_php():
        return False
    steps = [each for step in run.steps() for each in (step.branches if isinstance(step, Parallel) else [step])]
    jobs = [(name, step) for step in steps for name in (*step.handlers(), *[step.placeholder] * step.is_control)]
    queues = (resolve(ctx, name, step.options, run.defaults).queue for name, step in jobs)
    hooks = (name for step in run.steps() for name in step.hooks())
    return bool(ctx.lacks(*run.workflow.handlers(), *hooks)) or _php_serves_any(ctx, queues, is_known=True)


def _is_large(run: Run, count: int) -> bool:
    return count > LARGE_ITEMS or (count > 1 and count * len(run.state.public_text) > LARGE_BYTES)
