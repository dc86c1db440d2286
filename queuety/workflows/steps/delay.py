"""A pause between steps: a placeholder that becomes available later."""

from functools import cached_property

from ...jobs.results import Result, Verdict
from ...runtime.unit import Unit
from ...values import stored_options
from ...values.options import JobOptions
from ..attempt import StepAttempt
from ..run import Run
from .control import Control


class Delay(Control):
    type = "delay"

    @cached_property
    def options(self) -> JobOptions:
        return stored_options.of_step(self.raw)._replace(delay=stored_options.duration(self.raw.get("delay_seconds")))

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        return attempt.finish(unit, run, result, {})
