"""Reads job options out of stored JSON, in every spelling that the plugin accepts.

PHP stores definitions unchecked, so a value that is not valid counts as unset rather than as an error.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..values import limits
from ..values.options import BACKOFFS, NO_OPTIONS, Backoff, JobOptions
from ..values.statuses import Priority
from .arrays import as_list, as_map

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
_KEYS = frozenset(
    {"config", "retry", "resources", "timeout_seconds", "job_delay_seconds", "job_delay"} | set(JobOptions._fields)
)


def of_step(step: Mapping[str, Any]) -> JobOptions:
    """The options in a step's or a branch's definition."""
    if _KEYS.isdisjoint(step):
        return NO_OPTIONS
    config = as_map(step.get("config"))
    retry = as_map(config.get("retry")) | as_map(step.get("retry"))
    resources = as_map(config.get("resources")) | as_map(step.get("resources"))

    def pick(key: str, section: Mapping[str, Any]) -> Any:
        return first(step.get(key), section.get(key))

    return JobOptions(
        queue=name(pick("queue", config)),
        priority=priority(pick("priority", config)),
        max_attempts=whole(pick("max_attempts", retry), 1, limits.ATTEMPTS),
        backoff=_backoff(pick("backoff", retry)),
        timeout=duration(first(step.get("timeout_seconds"), pick("timeout", config))) or None,
        delay=duration(first(step.get("job_delay_seconds"), step.get("job_delay"), pick("delay", config))),
        rate_limit=_rate_limit(pick("rate_limit", resources)),
        concurrency_group=name(pick("concurrency_group", resources)),
        concurrency_limit=whole(pick("concurrency_limit", resources), 1, limits.CONCURRENCY),
        cost_units=whole(pick("cost_units", resources), 0, limits.COST_UNITS),
        charge_to=name(step.get("charge_to")),
        partition=name(step.get("partition")),
    )


def runtime_block(options: JobOptions) -> dict[str, Any]:
    """The options that travel in a job's payload, where both languages read them."""
    block = {
        "max_attempts": options.max_attempts,
        "backoff": options.backoff,
        "rate_limit": options.rate_limit,
        "timeout_seconds": options.timeout,
        "charge_to": options.charge_to,
    }
    return {key: value for key, value in block.items() if value is not None}


def of_runtime_block(block: dict[str, Any]) -> JobOptions:
    attempts = whole(block.get("max_attempts"), 1, limits.ATTEMPTS)
    if attempts and len(block) == 1:
        return _only_attempts(attempts)
    return JobOptions(
        max_attempts=attempts,
        backoff=_backoff(block.get("backoff")),
        timeout=whole(block.get("timeout_seconds"), 1, limits.SECONDS),
        rate_limit=_rate_limit(block.get("rate_limit")),
        charge_to=name(block.get("charge_to")),
    )


@cache
def _only_attempts(attempts: int) -> JobOptions:
    """What most steps' jobs have."""
    return JobOptions(max_attempts=attempts)


def first(*values: Any) -> Any:
    """PHP's `a ?? b ?? c`."""
    return next((value for value in values if value is not None), None)


def name(value: Any) -> str | None:
    return (value.strip() or None) if isinstance(value, str) else None


def whole(value: Any, least: int = 0, most: int = limits.ID) -> int | None:
    """A JSON integer of at least `least`, capped at what its column holds."""
    return min(value, most) if type(value) is int and value >= least else None


def priority(value: Any) -> int | None:
    if isinstance(value, str):
        member = Priority.__members__.get(value.strip().upper())
        return None if member is None else int(member)
    return value if type(value) is int and 0 <= value <= 3 else None


def duration(value: Any) -> int | None:
    if isinstance(value, dict):
        value = sum(value[unit] * size for unit, size in _UNITS.items() if type(value.get(unit)) is int)
    return min(max(value, 0), limits.SECONDS) if type(value) is int else None


def _backoff(value: Any) -> Backoff | None:
    if isinstance(value, str):
        return value if value in BACKOFFS else None
    return tuple(duration(wait) or 0 for wait in as_list(value) if type(wait) is int) or None


def _rate_limit(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    parts = as_map(value)
    runs = whole(first(parts.get("0"), parts.get("max"), parts.get("max_executions")), 1)
    window = whole(first(parts.get("1"), parts.get("window"), parts.get("window_seconds")), 1, limits.SECONDS)
    return (runs, window) if runs and window else None
