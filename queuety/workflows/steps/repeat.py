"""A jump back to an earlier step, while or until something holds."""

from functools import partial
from typing import Any

from ...compat import repeat_counts
from ...engine import mistakes, truth
from ...engine.changes import Context
from ...engine.invoke import Call, Result
from ...engine.run import Run
from ...jobs.attempt import Verdict
from ...values import limits
from ...values.definitions import Repeat
from ...values.errors import BudgetExceeded
from ...values.options import JobOptions
from .. import advance
from ..facts import Facts
from ..step_job import StepJob
from .control import ControlRules


class RepeatRules(ControlRules[Repeat], of=Repeat):
    def validate(self, ctx: Context, defaults: JobOptions) -> None:
        limits.text(self.step.target or "", "target_step", limits.KEY)

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        super().prepare(ctx, run, job)
        if self.step.condition:
            job.handler = ctx.registry.get(self.step.condition.name)

    def call(self, job: StepJob) -> Call | None:
        if self.step.condition is None or job.handler is None:
            return None
        return Call.of(job.handler, job.state(), self.step.condition.arguments(), encode=partial(truth.of, job.handler))

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        step = self.step
        if step.state_key and not step.condition and step.expected is not None:
            self._check_key(ctx, run, step.state_key)
        holds = result.output if step.condition else run.state.equals(step.state_key, step.expected)
        loops = holds != (step.mode == "until")
        iterations = repeat_counts.iterations(run.state, step.index) + loops
        if loops and step.max_iterations and iterations > step.max_iterations:
            raise BudgetExceeded("max_iterations", step.max_iterations, iterations)
        output = repeat_counts.output(run.state, step.index, iterations)
        return advance.finish(ctx, run, job, result, {"_next_step": step.target} | output if loops else output)

    def _check_key(self, ctx: Context, run: Run, key: str) -> None:
        step, value = self.step, run.state.get(key)
        effect = "it goes back" if step.mode == "until" else "the loop ends"
        if self.has_key(ctx, run, key, effect) and value is not None and _kind(value) != _kind(step.expected):
            mistakes.warn(
                ctx,
                run,
                f"Step {step.label} compares state[{key!r}] with {step.expected!r:.60}, but that holds {_kind(value)}, "
                f"which never equals it, so {effect}. Store {_kind(step.expected)}, or give expected= or condition=.",
            )


def _kind(value: Any) -> str:
    return {bool: "a boolean", int: "a number", float: "a number", str: "text"}.get(type(value), "a list or dict")
