"""Turns a request for a job into a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..compat import payloads
from ..compat.bridge import UNROUTED
from ..engine.changes import Context
from ..engine.registry import RESERVED_PREFIX, Handler
from ..values import codec, limits, partitions
from ..values.errors import InvalidArgument
from ..values.options import NO_OPTIONS, JobOptions
from ..values.rows import NewJob, Task
from ..values.settings import Settings
from . import partition

DEFAULT_ATTEMPTS = 3

ROUTE = "route"
"""A kind of task."""


@dataclass(frozen=True, slots=True)
class JobCall:
    """A job that is ready to be dispatched, alone or with others."""

    handler: str
    payload: Mapping[str, Any]
    options: JobOptions = NO_OPTIONS
    unique: bool = False
    after: int | None = None
    batch_id: int | None = None
    in_bulk: bool = False
    """Given as a dict among others. As in the plugin, its row then leaves the declared attempts to the worker."""
    debounce: int | None = None


def declared_options(handler: Handler | None, settings: Settings) -> JobOptions:
    """What a handler asks for, with the app's own queue where it names none."""
    if handler is None:
        return NO_OPTIONS
    if handler.options.queue is None and settings.default_queue != "default":
        return handler.options.over(JobOptions(queue=settings.default_queue))
    return handler.options


def options_of(ctx: Context, name: str) -> JobOptions:
    """What the handler of this name asks for, whether it is ours or the bridge has described it."""
    if handler := ctx.registry.get(name):
        return declared_options(handler, ctx.settings)
    return NO_OPTIONS if name.startswith(RESERVED_PREFIX) else ctx.bridge().get(name).options


def routed(ctx: Context, job: NewJob, given: JobOptions) -> NewJob:
    """The job, held back if it may be for a PHP class whose options the bridge has yet to tell."""
    name = job.handler
    if name in ctx.registry or name.startswith(RESERVED_PREFIX) or not ctx.bridge().must_ask(name):
        return job
    if (task := Task(ROUTE, payload=codec.encode([name]))) not in ctx.changes.tasks:
        ctx.changes.tasks.append(task)
    return job._replace(queue=UNROUTED, payload=payloads.with_unrouted(job.payload, job.queue, given))


def to_row(ctx: Context, call: JobCall) -> NewJob:
    declared = options_of(ctx, call.handler)
    options, given = call.options.over(declared), call.options
    # The column holds the attempts. But a worker prefers the handler's own, unless the payload overrules that.
    if given.max_attempts and declared.max_attempts in (None, given.max_attempts):
        given = given._replace(max_attempts=None)
    queue = options.queue or "default"
    trace = tracer.dispatching(ctx.on_commit, call.handler, queue) if (tracer := ctx.registry.tracer) else None
    digest = payloads.digest(call.payload) if call.unique or call.debounce else None
    group, limit, delay = options.concurrency_group, options.concurrency_limit, options.delay
    if options.partition:
        if is_for_php(ctx, call.handler, queue):
            raise partition.php_cannot_partition(call.handler)
        group = partition.group_of(call.handler, ctx.registry.get(call.handler), options, call.payload)
    if call.debounce:
        delay = max(delay or 0, call.debounce + 1)  # Stored times are whole seconds, and it must not come early.
        if group is None:
            group, limit = partitions.debounce_group(call.handler, digest or ""), 1
    job = NewJob(
        queue,
        call.handler,
        payloads.write(call.payload, given, trace),
        ctx.now + timedelta(seconds=delay) if delay else ctx.now,
        options.priority or 0,
        (call.options if call.in_bulk else options).max_attempts or DEFAULT_ATTEMPTS,
        options.cost_units or 1,
        concurrency_group=group,
        concurrency_limit=limit,
        payload_hash=digest,
        depends_on=call.after,
        batch_id=call.batch_id,
    )
    return routed(ctx, job, call.options)


def to_rows(ctx: Context, calls: Sequence[JobCall]) -> list[NewJob]:
    """Calls in bulk mostly differ in their payload alone, and then share the work of resolving the rest."""
    if len(calls) == 1:
        return [to_row(ctx, calls[0])]
    rows: list[NewJob] = []
    previous = None
    for call in calls:
        rest = call.handler, call.options, call.unique, call.after, call.batch_id, call.in_bulk, call.debounce
        if rest == previous:
            rows.append(NewJob._make((*rows[-1][:2], payloads.write(call.payload), *rows[-1][3:])))
        else:
            rows.append(to_row(ctx, call))
            is_its_own = rows[-1].payload_hash or partitions.is_partition(rows[-1].concurrency_group)
            previous = None if is_its_own or payloads.has_runtime_block(rows[-1].payload) else rest
    return rows


def checked_call(handler: str, payload: Any, given: Mapping[str, Any]) -> JobCall:
    """A call from what a user passed: the job options, plus `unique`, `after` and `debounce`."""
    payload = payloads.checked(payload)
    name = limits.text(handler, "handler's name", limits.NAME)
    if not given:
        return JobCall(name, payload)
    rest = dict(given)
    unique, after = bool(rest.pop("unique", False)), rest.pop("after", None)
    after = None if after is None else limits.whole(after, "after (a job's id)", 1)
    if (debounce := rest.pop("debounce", None)) is not None:
        debounce = limits.whole(limits.seconds(debounce, "debounce"), "debounce", 1, limits.SECONDS - 1)
        if unique or after:
            raise InvalidArgument("debounce= decides when a job runs and how often, so it takes no unique= or after=.")
    return JobCall(name, payload, JobOptions.checked(rest), unique, after, debounce=debounce)


def is_for_php(ctx: Context, handler: str, queue: str | None) -> bool:
    """Whether a job that is being dispatched looks like one that a PHP worker will run."""
    return handler not in ctx.registry and ("\\" in handler or (ctx.php_serves(queue or "default") and ctx.has_php()))


def php_cannot_reserve(handler: str) -> str:
    return (
        f"{handler} is not one of this app's handlers. If PHP runs it, no cap or budget holds it back or counts what "
        "it spends, since PHP cannot reserve. If it is Python's, give it a queue that PHP does not serve."
    )
