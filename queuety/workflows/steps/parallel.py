"""Several handlers at once, each merging its output as it ends.

PHP counts all the completed job rows of the step, from any pass. Here a pass has only those after the run's
last job of another step. The branches that Python ends are also noted in the state, which purging cannot erase.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ... import store
from ...jobs.dispatch import RUNTIME_KEY
from ...jobs.results import COMPLETED, Result, Verdict
from ...runtime.unit import Unit
from ...values import limits, phpjson, stored_options
from ...values.errors import InvalidArgument
from ...values.options import JobOptions
from ...values.rows import Job
from .. import advance, budgets, ending
from ..attempt import StepAttempt
from ..enqueue import add_jobs, check_lengths, outdate_php_caches
from ..merging import merge
from ..run import Run, encode_public
from ..step import Progress
from .control import definition_input
from .single import Single, require_handler

_MERGED = ("config", "retry", "resources", "payload")


class Branch(NamedTuple):
    handler: str
    raw: dict[str, Any]

    @property
    def payload(self) -> dict[str, Any]:
        return phpjson.as_map(self.raw.get("payload"))

    def is_run_by(self, job: Job) -> bool:
        if job.handler != self.handler:
            return False
        payload = phpjson.as_map(phpjson.decode_or_text(job.payload))
        payload.pop(RUNTIME_KEY, None)
        return payload == self.payload


class Parallel(Single):
    type = "parallel"

    @cached_property
    def branches(self) -> list[Branch]:
        if isinstance(self.raw.get("branches"), (dict, list)):
            entries = phpjson.as_list(self.raw["branches"])
        else:
            entries = [name for name in phpjson.as_list(self.raw.get("handlers")) if isinstance(name, str)]
        branches = []
        for entry in entries:
            own = entry if isinstance(entry, dict) else {"class": entry}
            if handler := stored_options.name(stored_options.first(own.get("class"), own.get("handler"))):
                merged = {key: phpjson.as_map(self.raw.get(key)) | phpjson.as_map(own.get(key)) for key in _MERGED}
                branches.append(Branch(handler, self.raw | own | merged))
        return branches

    def handlers(self) -> Iterable[str]:
        return [branch.handler for branch in self.branches]

    def validate(self, unit: Unit, defaults: JobOptions) -> None:
        if not self.branches:
            raise InvalidArgument("A parallel step needs at least one handler.")
        for branch in self.branches:
            limits.text(branch.handler, "handler's name", limits.NAME)
            check_lengths(stored_options.of_step(branch.raw))

    def forget(self, run: Run) -> None:
        run.set_note("branches", None)

    def enqueue(self, unit: Unit, run: Run) -> None:
        self._add(unit, run, self.branches)

    def resume(self, unit: Unit, run: Run) -> bool:
        if store.jobs.step_is_open(unit.tx, run.id, self.index):
            return False
        self.retry(unit, run)
        return True

    def retry(self, unit: Unit, run: Run) -> None:
        # With none left, the transition itself was refused. Only a job can make it, so one branch runs again.
        self._add(unit, run, self._remaining(self._done(unit, run)) or self.branches[-1:])

    def prepare(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        attempt.input = definition_input(attempt, self.raw)
        require_handler(attempt)

    def succeed(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        output = {
            key: value for key, value in result.output.items() if key not in ("_next_step", "_workflow_budget_delta")
        }
        done = self._done(unit, run)
        done[str(attempt.job.id)] = self._position(attempt.job, done)
        before, cost = run.public_text, attempt.job.cost_units
        if self._remaining(done):
            state = merge(run.state, output, self.index)
            text = encode_public(state)
            counters = budgets.charge(state, len(text), cost=cost)
            run.set_state(state, text)
            run.set_private(budgets.COUNTERS_KEY, counters or run.state.get(budgets.COUNTERS_KEY))
            run.set_note("branches", done)
            attempt.complete(unit, result)
            attempt.traced_event(unit, "step_branch_completed", result, result.output, before, text)
            return COMPLETED
        decided = advance.decide(run, output, cost=cost)
        attempt.complete(unit, result)
        attempt.traced_event(unit, "step_branch_completed", result, result.output, before, decided.public_text)
        attempt.last_part_event(unit, result, result.output, before, decided.public_text)
        run.set_state(decided.state, decided.public_text)
        self.forget(run)
        outdate_php_caches(unit, run)
        advance.apply(unit, run, decided, queue=attempt.job.queue)
        return COMPLETED

    def progress(self, unit: Unit, run: Run) -> Progress:
        total = len(self.branches)
        return Progress(total - len(self._remaining(self._done(unit, run))), 0, total)

    def _add(self, unit: Unit, run: Run, branches: list[Branch]) -> None:
        if not branches:
            ending.fail(unit, run, f"The parallel step {self.label} has no branch with a handler.")
        for branch in branches:
            add_jobs(unit, run, branch.handler, stored_options.of_step(branch.raw), [branch.payload])

    def _done(self, unit: Unit, run: Run) -> dict[str, int]:
        """The completed jobs of this pass, each with the position of its branch."""
        rewound = stored_options.whole(phpjson.as_map(run.note("rewound")).get("job")) or 0
        earlier = max(store.jobs.last_of_run(unit.tx, run.id, not_at_step=self.index), rewound)
        noted = phpjson.as_map(run.note("branches"))
        done = {job: place for job, place in noted.items() if job.isdecimal() and int(job) > earlier}
        for job in store.jobs.completed_of_step(unit.tx, run.id, self.index, earlier):
            if str(job.id) not in done:
                done[str(job.id)] = self._position(job, done)
        return done

    def _position(self, job: Job, done: dict[str, int]) -> int:
        """The first unfinished branch that a job could be for, or -1 for a duplicate."""
        taken = list(done.values())
        return next(
            (place for place, each in enumerate(self.branches) if place not in taken and each.is_run_by(job)),
            -1,
        )

    def _remaining(self, done: dict[str, int]) -> list[Branch]:
        taken = list(done.values())
        return [branch for place, branch in enumerate(self.branches) if place not in taken]
