"""A step that runs one handler."""

from collections.abc import Iterable
from typing import Any

from ...jobs.results import Result, Verdict
from ...runtime.unit import Unit
from ...values import limits, phpjson
from ...values.options import JobOptions
from .. import ending, stream
from ..attempt import StepAttempt
from ..enqueue import add_jobs
from ..run import Run
from ..step import Step


class Single(Step):
    type = "single"
    is_control = False

    @property
    def handler(self) -> str:
        return self.text("class") or ""

    def handlers(self) -> Iterable[str]:
        return [self.handler]

    def validate(self, unit: Unit, defaults: JobOptions) -> None:
        kinds = ", ".join(Step.types)
        limits.text(self.handler, f"handler (`class`, unless `type` is one of {kinds})", limits.NAME)

    def enqueue(self, unit: Unit, run: Run) -> None:
        if not self.handler:
            ending.fail(unit, run, run.problem or f"Step {self.label} names no handler.")
            return
        add_jobs(unit, run, self.handler, self.options, [phpjson.as_map(self.raw.get("payload"))])

    def prepare(self, unit: Unit, run: Run, attempt: StepAttempt) -> None:
        attempt.input = attempt.state_text
        require_handler(attempt)

    def call(self, attempt: StepAttempt) -> Any:
        handler = attempt.handler
        assert handler is not None
        return attempt.output_of(stream.run(attempt, handler) if handler.is_stream else handler.call(attempt.state()))

    def succeed(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        return attempt.finish(unit, run, result, result.output)


def require_handler(attempt: StepAttempt) -> None:
    handler = attempt.handler
    attempt.is_ours = handler is not None
    if handler and handler.kind not in ("step", "item"):
        attempt.problem = f"{handler.name} is registered with @app.{handler.kind}. A workflow needs @app.step."
