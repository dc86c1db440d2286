"""A durable function's call of a job. It is an attempt like a step's, whether or not it has a row of its own."""

from collections.abc import Sequence
from typing import Any

from ..compat import events, payloads
from ..compat.events import Opening
from ..engine.changes import AddEntries, Context
from ..engine.invoke import Call, Result
from ..engine.journal import Entry, Signature
from ..engine.run import Run
from ..jobs import arguments, plain
from ..values import codec
from ..values.definitions import DurableCall
from ..values.errors import DoNotRetry, InvalidArgument
from ..values.failure import Failure
from ..values.rows import Event, NewJob
from ..workflows.enqueue import job_rows
from ..workflows.step_job import StepJob
from . import outcomes, turns
from .requests import Calls


def rows(ctx: Context, run: Run, calls: Calls, first: int, indexes: Sequence[int]) -> list[NewJob]:
    turn = turns.get(run, "turn")
    marked = (payload(calls, each, turn, first + each) for each in indexes)
    return job_rows(ctx, run, calls.handler, calls.options, marked)


def payload(calls: Calls, index: int, turn: int, position: int) -> dict[str, Any]:
    mark = {"turn": turn, "position": position, "signature": calls.signatures[index]}
    return payloads.with_durable_mark(calls.payloads[index], mark)


def prepare(job: StepJob) -> None:
    handler = job.handler
    job.is_ours = handler is not None
    job.step = DurableCall(index=job.step.index, name=job.job.handler)
    open_with_arguments(job)
    if handler and handler.kind != "job":
        job.problem = plain.why_not_a_job(handler)


def open_with_arguments(job: StepJob) -> None:
    job.opening = Opening(codec.encode(payloads.without_durable_mark(job.payload)))


def call(job: StepJob) -> Call:
    handler = job.handler
    assert handler is not None

    def encode(returned: Any) -> str:
        try:
            return codec.encode_given(arguments.dump_result(handler, returned), what="result")
        except InvalidArgument as error:
            raise DoNotRetry(str(error)) from None

    return plain.job_call(handler, payloads.without_durable_mark(job.payload), encode)


def success(job: StepJob, result: Result) -> tuple[Entry, Event]:
    position, signature = _place(job)
    event = events.called(job.step, job.job, job.opening, job.trace, result.duration_ms, result.output)
    return Entry(position, *signature, result=result.output), event


def give_up(ctx: Context, job: StepJob, failure: Failure) -> None:
    entry = outcomes.failed(*_place(job), job.job.handler, failure.message, failure.error_class)
    ctx.changes.writes.append(AddEntries(job.run_id, [entry]))
    if job.handler is None or "failed" in job.handler.companions:
        ctx.changes.tasks.append(plain.failure_task(plain.FAILED_HOOK, job.job, job.job.handler, failure))


def identity(job: StepJob) -> tuple[Any, ...]:
    """Identifies a call. It is the same for every attempt, in whichever job or turn."""
    position, signature = _place(job) if isinstance(job.step, DurableCall) else (0, Signature("", ""))
    return position, signature.digest


def _place(job: StepJob) -> tuple[int, Signature]:
    mark = payloads.durable_mark(job.payload)
    return mark["position"], Signature(*mark["signature"])
