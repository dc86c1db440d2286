"""The interface of a step type's rules. Each module of `steps` has a subclass."""

from typing import Any, ClassVar, Generic, TypeVar

from ..compat.state import State
from ..engine.changes import Context
from ..engine.invoke import Call, Result
from ..engine.join import Join
from ..engine.run import Run
from ..jobs.attempt import Verdict
from ..values.definitions import Step
from ..values.failure import Failure
from ..values.options import JobOptions
from .facts import NO_READS, Facts, Reads
from .hooks import Cause
from .step_job import StepJob

S = TypeVar("S", bound=Step)

_BY_TYPE: dict[type[Step], "type[StepRules[Any]]"] = {}


def rules_for(step: Step) -> "StepRules[Any]":
    return _BY_TYPE[type(step)](step)


class StepRules(Generic[S]):
    bars_time_travel: ClassVar[str | None] = None
    """Why a run with such a step cannot be forked, rewound or replayed."""

    def __init_subclass__(cls, *, of: type[Step] | None = None) -> None:
        super().__init_subclass__()
        if of:
            _BY_TYPE[of] = cls

    def __init__(self, step: S) -> None:
        self.step = step

    def validate(self, ctx: Context, defaults: JobOptions) -> None:
        """At dispatch: refuse a step that could never finish."""

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        """What to read for a run that is at this step. `job` is the one whose result is to be recorded, if any."""
        return NO_READS

    # Getting its jobs onto a queue.

    def check_entry(self, run: Run, state: State) -> None:
        """Raise if the run may not move on to the step with this state."""

    def forget(self, run: Run) -> None:
        """Drop what an earlier pass left in the state."""

    def detach(self, run: Run) -> None:
        """The run is a new copy of one that was at this step. Drop what refers to the work of its source."""

    def enqueue(self, ctx: Context, run: Run) -> None:
        raise NotImplementedError

    def resume(self, ctx: Context, run: Run, facts: Facts) -> bool:
        """Give a running run that has no job what it needs to move. False if it is rightly without one."""
        self.retry(ctx, run, facts)
        return True

    def retry(self, ctx: Context, run: Run, facts: Facts) -> None:
        """Start again after the run failed here, keeping the work that succeeded."""
        self.enqueue(ctx, run)

    def unfinished(self, run: Run, facts: Facts) -> S:
        """The step without the handlers that a retry need not call again."""
        return self.step

    # Running one of its jobs.

    def prepare(self, ctx: Context, run: Run, job: StepJob) -> None:
        """At the claim: give the job what it needs of the run, and say whether this worker may take it."""
        raise NotImplementedError

    def call(self, job: StepJob) -> Call | None:
        """The user's code to run, if there is any."""
        return None

    def succeed(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        """List what the output leads to. An error must be raised before anything is listed."""
        raise NotImplementedError

    def give_up(self, ctx: Context, run: Run, job: StepJob, failure: Failure) -> bool:
        """One of its jobs was buried. Tells whether that fails the run."""
        return True

    # News from elsewhere, for the step that a run is at.

    def child_ended(self, ctx: Context, run: Run, facts: Facts, ended: Run) -> None:
        """A run whose parent is this one has ended in this transaction."""

    def stopped(self, run: Run, cause: Cause) -> None:
        """The run has just failed or been cancelled at this step."""

    # For people.

    def join(self, run: Run, facts: Facts) -> Join | None:
        """How far its items, branches or awaited runs have got."""
        return None

    def wait_details(self, run: Run, facts: Facts) -> dict[str, Any] | None:
        return None

    def explain(self, run: Run, facts: Facts) -> str | None:
        """Why a run that has no job is at this step, if the step can tell."""
        return None
