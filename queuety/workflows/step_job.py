"""The job of a step, item or branch: what it knows of its run, the events that it leaves, and its likely mistakes."""

from collections.abc import Mapping
from typing import Any

from ..compat import events
from ..compat.events import Opening, Trace
from ..compat.state import DIRECTIONS
from ..engine import mistakes, outputs, signatures, typed
from ..engine.changes import Context, UpdateRow
from ..engine.invoke import Call, Result
from ..engine.registry import Handler
from ..engine.run import Run
from ..jobs.attempt import Attempt
from ..values import codec
from ..values.definitions import ForEach, Parallel, SignalWait, Step
from ..values.errors import DoNotRetry, InvalidArgument
from ..values.options import JobOptions
from .enqueue import group_of_run, own_values
from .facts import Facts

RunFacts = tuple[Run, Facts] | None
"""A step's owner: its run, unless the row is gone, and what the step needed read."""


class StepJob(Attempt[RunFacts]):
    step: Step
    state_text = "{}"
    """The public state when the job was claimed."""
    opening = Opening(state=state_text)
    item: tuple[int | None, Any] = None, None
    """For an item of a `for_each`, its index and its value."""
    shared_state: dict[str, Any] | None = None
    """For an item of a large step, which gets no copy of its own."""
    rewound: Any = None
    wait: SignalWait | None = None
    """The one at which a durable function has stopped in this job."""
    public_state: dict[str, Any]
    """`state_text` as values, which are shared and must not be changed."""
    _lent: tuple[str, dict[str, Any], dict[str, Any]] | None = None
    _corrected: Mapping[str, int] = {}
    """The columns in which the job's row differs from what its handler declares."""

    @property
    def run_id(self) -> int:
        return self.job.workflow_id or 0

    def state(self) -> dict[str, Any]:
        """A copy of the public state for the user's code."""
        state: dict[str, Any] = codec.copy_of(self.state_text)
        return state

    def output_of(self, returned: Any) -> dict[str, Any]:
        """What a handler returned, as it will be stored."""
        try:
            output = typed.plain_map(returned, what="output")
        except InvalidArgument as error:
            raise DoNotRetry(str(error)) from None
        self.trace.take_from(output)
        _check_keys(self.step, output, is_item=isinstance(self.step, ForEach) and not self.continuation)
        lent, self._lent = self._lent, None
        if lent:
            _check_copy(*lent, output)
        return output

    def lend(self, copy: dict[str, Any], to: str = "", original: dict[str, Any] | None = None) -> dict[str, Any]:
        """Note the copy of the state that a handler gets, to see afterwards what it has changed there."""
        self._lent = to or self.job.handler, copy, self.public_state if original is None else original
        return copy

    def handler_call(self, state: dict[str, Any], *rest: Any) -> Call:
        handler, arguments = self.handler, (self.lend(state), *rest)
        assert handler is not None

        def call() -> Any:
            check_parameter(handler, state)
            output = handler.output(*arguments)
            return {} if output is None else output  # Middleware gets a dict even from a handler that returns nothing.

        return Call(handler, call, self.output_of)

    def require_handler(self) -> None:
        handler = self.handler
        self.is_ours = handler is not None
        if handler and handler.kind not in ("step", "item"):
            self.problem = f"{handler.name} is registered with @app.{handler.kind}. A workflow needs @app.step."
        if handler and (handler.options.max_attempts or handler.options.cost_units):
            self._apply_declared(handler.options)

    def apply_partition(self, handler: Handler, run: Run) -> None:
        """PHP queues a step without it."""
        defined = next(iter(self._definitions()), self.step).options
        if defined.partition or handler.options.partition:
            self.join_partition(defined.over(handler.options), own_values(self.payload), self.public_state)
        elif self.job.concurrency_group is None and (group := group_of_run(run)):
            self.job.concurrency_group, self.is_regrouped = group, True

    def _definitions(self) -> list[Step]:
        """The step, or those of its branches that have this job's handler."""
        step = self.step
        return (
            [each for each in step.branches if each.handler == self.job.handler]
            if isinstance(step, Parallel)
            else [step]
        )

    def _apply_declared(self, declared: JobOptions) -> None:
        """Whoever queued the job without knowing the handler gave it the run's attempts, and a cost of 1."""
        job, steps = self.job, self._definitions()
        if declared.max_attempts and all(each.options.max_attempts is None for each in steps):
            self.max_attempts = declared.max_attempts
            if job.max_attempts != declared.max_attempts:
                self._corrected = {"max_attempts": declared.max_attempts}
        if declared.cost_units not in (None, job.cost_units) and all(each.options.cost_units is None for each in steps):
            job.cost_units = declared.cost_units or 1
            self._corrected = {**self._corrected, "cost_units": job.cost_units}

    def announce(self, ctx: Context) -> None:
        super().announce(ctx)
        if self._corrected:
            ctx.changes.writes.append(UpdateRow("jobs", self.job.id, dict(self._corrected)))
        ctx.changes.events.append(events.started(self.step, self.job, self.opening))

    def add_event(self, ctx: Context, event: str, result: Result, output: Any, before: str, after: str) -> None:
        """An event for accepted work, with whatever the handler traced."""
        columns = self.opening, self.trace, result.duration_ms, output, before, after
        ctx.changes.events.append(events.completed(event, self.step, self.job, *columns))

    def add_closing_event(self, ctx: Context, result: Result, output: Any, before: str, after: str) -> None:
        """For a step that this branch or item has ended. Its trace stays on its own event."""
        columns = Opening.of_handler(before), Trace(), result.duration_ms, output, before, after
        ctx.changes.events.append(events.completed("step_completed", self.step, self.job, *columns))


def check_parameter(handler: Handler, state: dict[str, Any]) -> None:
    if (name := signatures.name_for_state(handler)) and name in state:
        mistakes.report(
            f"The parameter {name} of {handler.name} gets the whole state, and not state[{name!r}]. "
            "Call it state, and read the key from it."
        )


def _check_keys(step: Step, output: dict[str, Any], *, is_item: bool) -> None:
    """Report what a handler meant to leave in the state, but will not."""
    if "_next_step" in output and (is_item or isinstance(step, Parallel)):
        who, fix = ("An item", "its reducer") if is_item else ("A branch", "a step after it")
        mistakes.report(f"{who} of step {step.label} returned _next_step, which is ignored. Return it from {fix}.")
    if not is_item and (dropped := outputs.reserved_keys(output, DIRECTIONS)):
        mistakes.report(
            f"Step {step.label} returned {dropped}, which is dropped, since a key that starts with _ is the engine's. "
            "Rename it, or put it under another key. To choose the next step, return _next_step."
        )


def _check_copy(name: str, copy: dict[str, Any], original: dict[str, Any], output: dict[str, Any]) -> None:
    """`copy` is the state that the handler `name` was given."""
    if not (suspects := outputs.changed_keys(copy, original, output)):
        return
    # A value that the engine has just made may differ from how it reads back, as a tuple does.
    stored = codec.normalize_map({key: original[key] for key in suspects if key in original}, what="state")
    if changed := outputs.changed_keys({key: dict.get(copy, key) for key in suspects if key in copy}, stored, ()):
        mistakes.report(outputs.changed_in_place(name, changed, "state"))
