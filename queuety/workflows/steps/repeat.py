"""A jump back to an earlier step, while or until something holds."""

from collections.abc import Iterable

from ...jobs.results import Result, Verdict
from ...runtime.unit import Unit
from ...values import limits, phpjson, stored_options
from ...values.errors import BudgetExceeded
from ...values.options import JobOptions
from ..attempt import StepAttempt
from ..run import Run
from .control import Control

COUNTS_KEY = "_repeat_steps"


class Repeat(Control):
    type = "repeat"

    def hooks(self) -> Iterable[str]:
        return [condition.name] if (condition := self.hook("condition")) else []

    def validate(self, unit: Unit, defaults: JobOptions) -> None:
        limits.text(self.text("target_step") or "", "target_step", limits.KEY)

    def call(self, attempt: StepAttempt) -> bool:
        """Whether the condition matches."""
        if condition := self.hook("condition"):
            handler = attempt.runtime.registry.get(condition.name)
            assert handler is not None
            return bool(handler.call(attempt.state(), condition.arguments()))
        return phpjson.equal(attempt.state().get(self.text("state_key") or ""), self.raw.get("expected", True))

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        loops = result.output != (self.raw.get("repeat_mode") == "until")
        counts = phpjson.as_map(run.state.get(COUNTS_KEY))
        iterations = (stored_options.whole(phpjson.as_map(counts.get(str(self.index))).get("iterations")) or 0) + loops
        limit = stored_options.whole(self.raw.get("max_iterations"), 1)
        if loops and limit and iterations > limit:
            raise BudgetExceeded("max_iterations", limit, iterations)
        output = {COUNTS_KEY: counts | {str(self.index): {"iterations": iterations}}}
        return attempt.finish(unit, run, result, {"_next_step": self.text("target_step")} | output if loops else output)
