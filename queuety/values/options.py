"""How a job is queued and retried: the options of decorators, dispatches and steps."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypedDict

from . import limits, partitions
from .errors import InvalidArgument
from .spending import budget_name
from .statuses import Priority

BACKOFFS = ("exponential", "linear", "fixed")

PriorityName = int | Literal["low", "normal", "high", "urgent"]
Backoff = str | tuple[int, ...]


class Options(TypedDict, total=False):
    """The keyword arguments that every job and step takes. None leaves one unset."""

    queue: str | None
    priority: PriorityName | None
    max_attempts: int | None
    backoff: Literal["exponential", "linear", "fixed"] | Sequence[int] | None
    timeout: float | timedelta | None
    delay: float | timedelta | None
    rate_limit: Sequence[int] | None
    concurrency_group: str | None
    concurrency_limit: int | None
    cost_units: int | None
    charge_to: str | None
    partition: str | None


class JobOptions(NamedTuple):
    """Checked options. None means that the next source in line decides."""

    queue: str | None = None
    priority: int | None = None
    max_attempts: int | None = None
    backoff: Backoff | None = None
    timeout: int | None = None
    delay: int | None = None
    rate_limit: tuple[int, int] | None = None
    concurrency_group: str | None = None
    concurrency_limit: int | None = None
    cost_units: int | None = None
    charge_to: str | None = None
    partition: str | None = None

    @classmethod
    def checked(cls, given: Mapping[str, Any], *, least_cost: int = 1) -> "JobOptions":
        """Options from a user's keyword arguments. Only a step definition may pass `least_cost=0`."""
        if not given:
            return NO_OPTIONS
        for name in given.keys() - _NAMES:
            limits.require_known(name, _NAMES, "option")
        if least_cost and given.get("cost_units") == 0:
            raise InvalidArgument("Only a step definition may set cost_units=0: .then(step, cost_units=0).")
        options = cls(**{name: _check(name, value) for name, value in given.items() if value is not None})
        if options.concurrency_group and not options.concurrency_limit:
            raise InvalidArgument("concurrency_group and concurrency_limit go together. Give both.")
        if options.concurrency_limit and not (options.concurrency_group or options.partition):
            raise InvalidArgument("concurrency_group and concurrency_limit go together. Give both, or a partition.")
        return options

    def over(self, other: "JobOptions") -> "JobOptions":
        """These options, with those of `other` wherever they leave one unset."""
        if self is NO_OPTIONS or other is NO_OPTIONS:
            return other if self is NO_OPTIONS else self
        values: list[Any] = [theirs if ours is None else ours for ours, theirs in zip(self, other, strict=True)]
        return JobOptions(*values)

    def as_dict(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: value for name in _NAMES if (value := getattr(self, name)) is not None}

    def columns(self) -> dict[str, Any]:
        """Those that are set and go into a job's columns, which whoever queues the job must know."""
        return {name: value for name, value in self.as_dict().items() if name not in _FOR_THE_WORKER}


NO_OPTIONS = JobOptions()
_FOR_THE_WORKER = ("backoff", "timeout", "rate_limit")
_NAMES = JobOptions._fields


def priority(value: object) -> int:
    """A priority given by number or by name."""
    if isinstance(value, str) and value.upper() in Priority.__members__:
        return int(Priority[value.upper()])
    return limits.whole(value, "priority (low, normal, high or urgent)", 0, 3)


def _check(name: str, value: Any) -> Any:
    match name:
        case "queue":
            return limits.text(value, "queue name", limits.QUEUE)
        case "priority":
            return priority(value)
        case "max_attempts":
            return limits.whole(value, name, 1, limits.ATTEMPTS)
        case "backoff":
            if isinstance(value, (list, tuple)) and value:
                return tuple(limits.seconds(wait, name) for wait in value)
            if value not in BACKOFFS:
                raise InvalidArgument(f"backoff must be {', '.join(BACKOFFS)} or a list of seconds.")
            return value
        case "timeout":
            return limits.whole(limits.seconds(value, name), name, 1)
        case "delay":
            return limits.seconds(value, name)
        case "rate_limit":
            if not isinstance(value, (list, tuple)) or len(value) != 2:
                raise InvalidArgument("rate_limit must be a pair: (runs, window in seconds).")
            return tuple(limits.whole(part, name, 1, limits.SECONDS) for part in value)
        case "concurrency_group":
            return limits.text(value, "concurrency group", limits.KEY)
        case "charge_to":
            return budget_name(value)
        case "partition":
            return partitions.checked(value)
        case "concurrency_limit":
            return limits.whole(value, name, 1, limits.CONCURRENCY)
        case _:
            return limits.whole(value, name, 0, limits.COST_UNITS)
