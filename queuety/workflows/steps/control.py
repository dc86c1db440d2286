"""The steps that the engine runs itself, in a placeholder job: what they have in common, and the simplest of them."""

from typing import Any

from ...compat import payloads
from ...compat.events import Opening
from ...engine import mistakes, outputs
from ...engine.changes import Context
from ...engine.invoke import Result
from ...engine.run import Run
from ...jobs.attempt import Verdict
from ...values.definitions import Delay
from ...values.errors import DoNotRetry
from ...values.statuses import WorkflowStatus
from .. import advance
from ..enqueue import add_jobs
from ..facts import Facts
from ..rules import S, StepRules
from ..step_job import StepJob


class ControlRules(StepRules[S]):
    def enqueue(self, ctx: Context, run: Run) -> None:
        add_jobs(ctx, run, self.step.placeholder, self.step.options, [payloads.for_placeholder(self.step.index)])

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        job.opening = Opening.of_definition(job.state_text, self.step)
        is_left_to_php = ctx.php_serves(job.job.queue) and not ctx.settings.mend_php_work
        job.is_ours = run.is_ours(ctx.registry, on_php_queue=is_left_to_php) and not ctx.lacks(*self.step.hooks())

    def succeed(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        return job.hand_back(ctx) if run.status is WorkflowStatus.PAUSED else self.perform(ctx, run, facts, job, result)

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        """Do the placeholder's work, on a run that is running."""
        raise NotImplementedError

    def has_key(self, ctx: Context, run: Run, key: str, effect: str) -> bool:
        """Whether the state has the key that the step reads. If not, that is a likely mistake with this `effect`."""
        if key in run.state.values:
            return True
        fix = outputs.suggestion(key, run.state.public) or "Give it at dispatch, or return it from an earlier step."
        mistakes.warn(ctx, run, f"Step {self.step.label} reads state[{key!r}], which is missing, so {effect}. {fix}")
        return False

    def list_at(self, ctx: Context, run: Run, key: str) -> list[Any]:
        value = run.state.get(key)
        reads = f"Step {self.step.label} needs a list in state[{key!r}]"
        if self.has_key(ctx, run, key, "it has no items") and value is None:
            mistakes.warn(ctx, run, f"{reads}, and takes None for no items. If that is meant, give [].")
        if isinstance(value, dict) and value:
            fix = "Give list(it), list(it.values()) or list(it.items())."
            mistakes.warn(ctx, run, f"{reads}. That is a dict, so it takes the values and loses the keys. {fix}")
        if value is not None and not isinstance(value, (list, dict)):
            raise DoNotRetry(f"{reads}, not {type(value).__name__}.")
        return run.state.list_at(key)


class DelayRules(ControlRules[Delay], of=Delay):
    """A pause between steps: a placeholder that becomes available later."""

    def enqueue(self, ctx: Context, run: Run) -> None:
        step = self.step
        options = step.options._replace(delay=step.seconds)
        add_jobs(ctx, run, step.placeholder, options, [payloads.for_placeholder(step.index)])

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        return advance.finish(ctx, run, job, result, {})
