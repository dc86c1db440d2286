"""Several handlers at once, each merging its output as it ends.

PHP counts all the completed job rows of the step, from any pass. Here a pass has only those after the run's
last job of another step. The branches that Python ends are also noted in the state, which purging cannot erase.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...compat import payloads
from ...compat.events import Opening
from ...compat.state import without_directions
from ...engine import budget, mistakes, outputs
from ...engine.changes import Context
from ...engine.invoke import Call, Result
from ...engine.join import Join
from ...engine.run import Run
from ...jobs.attempt import COMPLETED, Verdict
from ...values import limits
from ...values.definitions import Parallel, Single
from ...values.errors import InvalidArgument
from ...values.options import JobOptions
from ...values.rows import Job
from .. import advance, ending
from ..advance import merge
from ..enqueue import add_jobs, check_lengths, outdate_php_caches
from ..facts import Facts, Reads
from ..rules import StepRules
from ..step_job import StepJob

Done = dict[str, int]
"""The ids of this pass's completed jobs, each with the position of its branch."""

_MOST_KEYS = 100


class ParallelRules(StepRules[Parallel], of=Parallel):
    def validate(self, ctx: Context, defaults: JobOptions) -> None:
        if not self.step.branches:
            raise InvalidArgument("A parallel step needs at least one handler.")
        for branch in self.step.branches:
            limits.text(branch.handler, "handler's name", limits.NAME)
            check_lengths(branch.options)

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        return Reads(completed_jobs=True)

    def forget(self, run: Run) -> None:
        run.state.set_note("branches", None)
        run.state.set_note("branch_keys", None)

    def enqueue(self, ctx: Context, run: Run) -> None:
        self._add(ctx, run, self.step.branches)

    def retry(self, ctx: Context, run: Run, facts: Facts) -> None:
        # With none left, the transition itself was refused. Only a job can make it, so one branch runs again.
        self._add(ctx, run, self._remaining(self._done(run, facts)) or self.step.branches[-1:])

    def unfinished(self, run: Run, facts: Facts) -> Parallel:
        return replace(self.step, branches=tuple(self._remaining(self._done(run, facts))))

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        job.opening = Opening.of_definition(job.state_text, self.step)
        job.require_handler()

    def call(self, job: StepJob) -> Call:
        return job.handler_call(job.state())

    def succeed(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        output, done = without_directions(result.output), self._done(run, facts)
        done[str(job.job.id)] = self._position(job.job, done)
        written = self._written(ctx, run, output)
        before, cost = run.state.public_text, job.job.cost_units
        decided = advance.decide(run, output, cost=cost) if self._join(done).is_met else None
        state = decided.state if decided else merge(run.state, output, self.step.index)
        if decided is None:
            state.set_counters(budget.charge(state, cost=cost))
        run.state = state
        state.set_note("branches", None if decided else done)
        state.set_note("branch_keys", None if decided else written or None)
        job.complete(ctx, result)
        job.add_event(ctx, "step_branch_completed", result, result.output, before, state.public_text)
        if decided:
            job.add_closing_event(ctx, result, result.output, before, state.public_text)
            outdate_php_caches(ctx, run)
            advance.apply(ctx, run, decided, queue=job.job.queue)
        return COMPLETED

    def join(self, run: Run, facts: Facts) -> Join:
        return self._join(self._done(run, facts))

    def _written(self, ctx: Context, run: Run, output: dict[str, Any]) -> list[str]:
        """The keys that this pass has changed, with this output. Changing one twice is a likely mistake."""
        earlier, values = run.state.list_note("branch_keys"), run.state.values
        changed = {key for key in output if key[:1] != "_" and (key not in values or values[key] != output[key])}
        if both := changed.intersection(earlier):
            problem = f"Branches of step {self.step.label} return different values for {outputs.named(both)}"
            mistakes.warn(ctx, run, f"{problem}, and only the last is kept. Have each return only keys of its own.")
        return sorted(changed.union(earlier))[:_MOST_KEYS]

    def _join(self, done: Done) -> Join:
        total = len(self.step.branches)
        return Join(total, total - len(self._remaining(done)))

    def _add(self, ctx: Context, run: Run, branches: Sequence[Single]) -> None:
        if not branches:
            ending.fail(ctx, run, f"The parallel step {self.step.label} has no branch with a handler.")
        for branch in branches:
            add_jobs(ctx, run, branch.handler, branch.options, [branch.payload])

    def _done(self, run: Run, facts: Facts) -> Done:
        noted = run.state.map_note("branches").items()
        done = {job: place for job, place in noted if job.isdecimal() and int(job) > facts.last_job_before}
        for job in facts.completed_jobs:
            if str(job.id) not in done:
                done[str(job.id)] = self._position(job, done)
        return done

    def _position(self, job: Job, done: Done) -> int:
        """The first unfinished branch that a job could be for, or -1 for a duplicate."""
        wanted, taken = (job.handler, payloads.read(job.payload).values), list(done.values())
        fits = (place for place, each in enumerate(self.step.branches) if (each.handler, each.payload) == wanted)
        return next((place for place in fits if place not in taken), -1)

    def _remaining(self, done: Done) -> list[Single]:
        taken = list(done.values())
        return [branch for place, branch in enumerate(self.step.branches) if place not in taken]
