"""Makes the job rows for a step, with the options that its definition, its handler and its run ask for."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from ..jobs.dispatch import RUNTIME_KEY, declared_options
from ..runtime.registry import RESERVED_PREFIX
from ..runtime.unit import Unit
from ..values import clock, limits, phpjson
from ..values.options import JobOptions
from ..values.rows import NewJob
from .run import Run

PHP_CACHE_SECONDS = 3
"""A PHP worker may serve a step from a state that it read up to 2 s earlier."""


def resolve(unit: Unit, handler: str, defined: JobOptions, defaults: JobOptions) -> JobOptions:
    return defined.over(declared_options(unit.registry.get(handler), unit.settings)).over(defaults)


def check_lengths(options: JobOptions) -> None:
    """Refuse stored options that do not fit a job's columns."""
    limits.text(options.queue or "-", "queue name", limits.QUEUE)
    limits.text(options.concurrency_group or "-", "concurrency group", limits.KEY)


def add_jobs(unit: Unit, run: Run, handler: str, defined: JobOptions, payloads: Iterable[Mapping[str, Any]]) -> None:
    """List one job of the current step for each payload."""
    options = resolve(unit, handler, defined, run.defaults)
    queue = options.queue or "default"
    is_control = handler.startswith(RESERVED_PREFIX)
    is_foreign = not is_control and handler not in unit.registry
    block = options.runtime_block()
    if is_foreign and defined.max_attempts is None:
        del block["max_attempts"]  # We cannot see the handler's own limit, and this would overrule it.
    delay = options.delay or 0
    if type(fresh_at := run.note("fresh_at")) is int and (
        is_foreign or (is_control and unit.runtime.php_serves(queue))
    ):
        delay = max(delay, min(fresh_at - int(clock.unix(unit.now)), PHP_CACHE_SECONDS))
    grouped = options.concurrency_group and options.concurrency_limit
    columns = (
        unit.now + timedelta(seconds=delay) if delay else unit.now,
        options.priority or 0,
        options.max_attempts or 3,
        int(not is_control) if options.cost_units is None else options.cost_units,
        run.id,
        run.current_step,
        options.concurrency_group if grouped else None,
        options.concurrency_limit if grouped else None,
    )
    for payload in payloads:
        text = phpjson.encode({**payload, RUNTIME_KEY: block or []}, what="payload")
        unit.changes.new_jobs.append(NewJob(queue, handler, text, *columns))


def outdate_php_caches(unit: Unit, run: Run) -> None:
    """Hold back the run's next PHP jobs until no PHP worker can still have an old copy of the state."""
    if any(name not in unit.registry for name in run.handlers()):
        run.set_note("fresh_at", int(clock.unix(unit.now)) + PHP_CACHE_SECONDS)
