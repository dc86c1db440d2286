"""Turns a request for a job into a row."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from .. import store
from ..runtime.registry import Handler
from ..runtime.tracing import TRACE_KEY
from ..runtime.unit import Unit
from ..values import limits, phpjson
from ..values.errors import InvalidArgument, NotFound
from ..values.options import NO_OPTIONS, JobOptions
from ..values.rows import NewJob
from ..values.settings import Settings

RUNTIME_KEY = "__queuety_runtime"
CHAIN_CATCH_KEY = "__chain_catch"
DEFAULT_ATTEMPTS = 3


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


def declared_options(handler: Handler | None, settings: Settings) -> JobOptions:
    """What a handler asks for, with the app's own queue where it names none."""
    if handler is None:
        return NO_OPTIONS
    if handler.options.queue is None and settings.default_queue != "default":
        return handler.options.over(JobOptions(queue=settings.default_queue))
    return handler.options


def to_row(unit: Unit, call: JobCall) -> NewJob:
    declared = declared_options(unit.registry.get(call.handler), unit.settings)
    options = call.options.over(declared)
    payload = call.payload
    if call.options is not NO_OPTIONS and (block := _overrides(call.options, declared)):
        payload = {**payload, RUNTIME_KEY: block}
    queue, text = options.queue or "default", _encode(payload)
    digest = _digest(text if payload is call.payload else _encode(call.payload)) if call.unique else None
    if (tracer := unit.registry.tracer) and (context := tracer.dispatching(unit, call.handler, queue)):
        text = _encode({**payload, RUNTIME_KEY: phpjson.as_map(payload.get(RUNTIME_KEY)) | {TRACE_KEY: context}})
    return NewJob(
        queue,
        call.handler,
        text,
        unit.now + timedelta(seconds=options.delay) if options.delay else unit.now,
        options.priority or 0,
        (call.options if call.in_bulk else options).max_attempts or DEFAULT_ATTEMPTS,
        options.cost_units or 1,
        concurrency_group=options.concurrency_group,
        concurrency_limit=options.concurrency_limit,
        payload_hash=digest,
        depends_on=call.after,
        batch_id=call.batch_id,
    )


def _to_rows(unit: Unit, calls: Sequence[JobCall]) -> list[NewJob]:
    """Calls in bulk mostly differ in their payload alone, and then share the work of resolving the rest."""
    rows: list[NewJob] = []
    previous = None
    for call in calls:
        rest = call.handler, call.options, call.unique, call.after, call.batch_id, call.in_bulk
        if rest == previous:
            rows.append(NewJob._make((*rows[-1][:2], _encode(call.payload), *rows[-1][3:])))
        else:
            rows.append(to_row(unit, call))
            previous = None if call.unique or RUNTIME_KEY in rows[-1].payload else rest
    return rows


def _encode(payload: Mapping[str, Any]) -> str:
    return phpjson.encode(payload, what="payload", max_depth=phpjson.MAX_VALUE_DEPTH) if payload else "[]"


def _digest(text: str) -> str:
    """What makes jobs twins. It leaves out the dispatch's options, as PHP's does."""
    return hashlib.sha256(text.encode()).hexdigest()


def _overrides(given: JobOptions, declared: JobOptions) -> dict[str, Any]:
    """The runtime block that carries a dispatch's own options to the worker."""
    block = given.runtime_block()
    # The column holds the attempts. But a worker prefers the handler's own, unless the block overrules that.
    if declared.max_attempts in (None, given.max_attempts):
        block.pop("max_attempts", None)
    return block


def dispatch(unit: Unit, calls: Sequence[JobCall]) -> list[int]:
    """Insert the jobs, and return their ids. A unique job that is already open gives that one's id."""
    rows = _to_rows(unit, calls)
    for job_id in {row.depends_on for row in rows if row.depends_on}:
        if not store.jobs.exists(unit.tx, job_id):
            raise NotFound(f"There is no job {job_id} to run after, so this one would never run.")
    unique = {f"unique {row.handler} {row.payload_hash}" for row in rows if row.payload_hash}
    if not unique:
        return store.jobs.insert(unit.tx, rows, unit.now, ids=True)
    store.keys.enter_gates(unit.tx, unique)
    return [
        (row.payload_hash and store.jobs.open_twin(unit.tx, row.handler, row.payload_hash))
        or store.jobs.insert(unit.tx, [row], unit.now, ids=True)[0]
        for row in rows
    ]


def dispatch_chain(unit: Unit, calls: Sequence[JobCall], catch: str | None) -> int:
    """Insert jobs that each wait for the one before, and return the first one's id."""
    if catch:
        calls = [replace(call, payload={**call.payload, CHAIN_CATCH_KEY: catch}) for call in calls]
    first = previous = dispatch(unit, calls[:1])[0]
    for call in calls[1:]:
        (previous,) = store.jobs.insert(unit.tx, [to_row(unit, replace(call, after=previous))], unit.now, ids=True)
    return first


def checked_call(handler: str, payload: Any, given: Mapping[str, Any]) -> JobCall:
    """A call from what a user passed: the job options, plus `unique` and `after`."""
    if not isinstance(payload, (dict, Mapping)):
        if payload is not None and not isinstance(payload, list):
            raise InvalidArgument(f"The payload must be a dict, not {type(payload).__name__}.")
        payload = phpjson.as_map(payload)
    name = limits.text(handler, "handler's name", limits.NAME)
    if not given:
        return JobCall(name, payload)
    rest = dict(given)
    unique, after = bool(rest.pop("unique", False)), rest.pop("after", None)
    after = None if after is None else limits.whole(after, "after (a job's id)", 1)
    return JobCall(name, payload, JobOptions.checked(rest), unique, after)
