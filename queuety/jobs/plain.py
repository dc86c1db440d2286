"""A job outside any workflow: a function called with its payload as keyword arguments."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from ..compat import payloads
from ..engine.changes import Context
from ..engine.invoke import Call, Result
from ..engine.registry import Handler
from ..values import codec
from ..values.errors import InvalidState
from ..values.failure import Failure
from ..values.rows import Job, JobResult, Task
from . import arguments
from .attempt import COMPLETED, DISCARDED, Attempt, Verdict
from .batch import BatchCounts

FAILED_HOOK = "job_failed"
CHAIN_CATCH = "chain_catch"
"""Kinds of task."""

MAX_RESULT_BYTES = 8_000_000


def job_call(handler: Handler, payload: dict[str, Any], encode: Callable[[Any], Any]) -> Call:
    return Call(handler, lambda: handler.run(**arguments.from_payload(handler, payload)), encode)


def why_not_a_job(handler: Handler) -> str:
    return f"{handler.name} is registered with @app.{handler.kind}, so it cannot run as a job."


def failure_task(kind: str, job: Job, hook: str, failure: Failure) -> Task:
    """The task that tells a hook why a job was buried."""
    return Task(kind, job.id, json.dumps([failure.message]), (hook,))


class PlainAttempt(Attempt[BatchCounts | None]):
    may_check_lease_late = True
    is_pythons = False
    """This process lacks the handler, but has reason to think that a Python worker has it."""

    def __init__(self, ctx: Context, job: Job) -> None:
        super().__init__(ctx, job)
        self.chain_catch = payloads.pop_chain_catch(self.payload)
        self.is_ours = self.handler is not None
        if self.handler and self.handler.kind != "job":
            self.problem = why_not_a_job(self.handler)
        elif self.handler and self.handler.options.partition:
            self.join_partition(self.handler.options, self.payload)

    def call(self) -> Call:
        assert self.handler is not None
        return job_call(self.handler, self.payload, self._encode)

    def _encode(self, returned: Any) -> tuple[str | None, str | None] | None:
        """The result's text, or why it has none. The work is done by now, so nothing here fails the job."""
        if returned is None or self.handler is None:
            return None
        try:
            text = codec.encode_given(arguments.dump_result(self.handler, returned), what="result")
        except Exception as error:
            return None, Failure.of(error).message
        if len(text) > MAX_RESULT_BYTES:
            return None, f"It is over {MAX_RESULT_BYTES:,} bytes as JSON. Store it elsewhere, and return its id."
        return text, None

    def announce(self, ctx: Context) -> None:
        if not self.is_obsolete:
            super().announce(ctx)

    def succeed(self, ctx: Context, batch: BatchCounts | None, result: Result) -> Verdict:
        if self.is_obsolete:
            self.bury(ctx, f"Batch #{self.job.batch_id} was cancelled.", attempts=self.job.attempts - 1)
            return DISCARDED
        self.complete(ctx, result)
        if result.output:
            stored = JobResult(self.job.id, ctx.now, *result.output)
            ctx.changes.results.append(stored)
            if stored.problem:
                message = f"The result of {self.job.handler} is not stored. {stored.problem}"
                ctx.on_commit.append(partial(ctx.registry.warned.warn, message))
        self.notify(ctx, "job.completed", duration_ms=result.duration_ms)
        if batch:
            batch.count_success(ctx, self.job.id)
        return COMPLETED

    def give_up(self, ctx: Context, batch: BatchCounts | None, failure: Failure) -> None:
        job = self.job
        # Only a process that has the handler knows whether it has the hook. A lease shows that there is one.
        if "failed" in self.handler.companions if self.handler else self.heartbeat.lease or self.is_pythons:
            ctx.changes.tasks.append(failure_task(FAILED_HOOK, job, job.handler, failure))
        if self.chain_catch:
            ctx.changes.tasks.append(failure_task(CHAIN_CATCH, job, self.chain_catch, failure))
        if batch:
            batch.count_failure(ctx, job.id)

    def revive(self, ctx: Context, batch: BatchCounts | None) -> None:
        if batch and batch.cancelled_at:
            raise InvalidState(f"Job #{self.job.id} is of the cancelled batch #{batch.id}. Dispatch it again.")
        if batch:
            batch.revive(ctx, self.job.id)

    def missing_hooks(self, ctx: Context, batch: BatchCounts | None) -> list[str]:
        return ctx.cannot_call(*filter(None, [self.chain_catch]), *(batch.hooks_of_a_failure() if batch else ()))
