"""What a job needs of each limit that applies to it, and how much of that limit is taken."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from ..compat import markers
from ..jobs.attempt import Attempt
from ..runtime.core import Unit
from ..store import rates, usage
from ..store.claims import Exclusion
from ..store.keys import fold
from ..values import clock, partitions
from ..values.settings import Settings

_LONGEST_OBSERVED_WINDOW = 60
_EPOCH = datetime(1970, 1, 1)


class Resource(Enum):
    RATE = auto()
    PARTITION_RATE = auto()
    GROUP_SLOTS = auto()
    GROUP_COST = auto()
    QUEUE_COST = auto()


class Demand(NamedTuple):
    kind: Resource
    limit: int
    amount: int
    exclusion: Exclusion
    """The jobs that cannot start while this one cannot."""
    window: int = 0
    handler: str = ""
    line: str = ""
    """With `handler`, for the rate of a partition: see `Attempt.rate_line`."""

    @property
    def action(self) -> str | None:
        return str(self.exclusion.value) if self.exclusion.test == "action" else None

    @property
    def resource(self) -> tuple[Resource, str]:
        return self.kind, self.line or fold(self.action or self.exclusion.name)

    @property
    def gate(self) -> str:
        return f"limit {self.exclusion.column} {self.action or self.exclusion.name}"


class Limits:
    def __init__(self, settings: Settings) -> None:
        self._queue_budgets = _budgets(settings.resource_queue_cost_budgets)
        self._group_budgets = _budgets(settings.resource_group_cost_budgets)

    def apply_to(self, attempts: Collection[Attempt]) -> bool:
        """A quick test, which is all that jobs without limits pay."""
        return bool(self._queue_budgets) or any(each.rate_limit or each.job.concurrency_group for each in attempts)

    def demands(self, attempt: Attempt) -> Iterator[Demand]:
        job, group = attempt.job, attempt.job.concurrency_group
        if attempt.is_obsolete:
            return
        if attempt.rate_limit:
            yield _rate_demand(attempt, *attempt.rate_limit)
        if group and (limit := job.concurrency_limit):
            yield Demand(Resource.GROUP_SLOTS, limit, 1, Exclusion("concurrency_group", group, "limit", limit))
        for kind, budgets, column, name in (
            (Resource.GROUP_COST, self._group_budgets, "concurrency_group", group),
            (Resource.QUEUE_COST, self._queue_budgets, "queue", job.queue),
        ):
            if name and job.cost_units and (budget := budgets.get(fold(partitions.scope_of(name) or name))):
                amount = min(job.cost_units, budget)  # So a job that costs more than the whole budget runs alone.
                yield Demand(kind, budget, amount, Exclusion(column, name, "cost", amount))


class LimitUsage:
    """The use of some limits, as the tables have it and as a claim adds to it."""

    def __init__(self, unit: Unit, demands: Collection[Demand], now: datetime | None = None) -> None:
        self._used: Counter[tuple[Resource, str]] = Counter()
        self._rates: dict[Demand, usage.Rate] = {}
        self._next_expiry: dict[Demand, datetime] = {}
        self._observed: dict[Demand, list[tuple[datetime, int]]] = unit.caches.rates
        """For each rate, when this process will know that the completions up to an id have left the window.

        Stored times are whole seconds, so by them alone a completion must count for up to a second too long, which
        halves a rate per second. But a row that we have read was written before we read it, by whichever process.
        """
        by_kind = {kind: [demand for demand in demands if demand.kind is kind] for kind in Resource}
        moment = clock.unix(now or clock.precise())
        asked = {
            each: rates.use(unit.tx, each.line, each.exclusion.name, each.handler, moment, each.limit)
            for each in by_kind[Resource.PARTITION_RATE]
        }
        if groups := {each.exclusion.name for each in by_kind[Resource.GROUP_SLOTS] + by_kind[Resource.GROUP_COST]}:
            for name, count, cost in usage.of_groups(unit.tx, groups):
                self._used[Resource.GROUP_SLOTS, fold(name)] += count
                self._used[Resource.GROUP_COST, fold(name)] += int(cost)
        for demand, answer in asked.items():
            ((running, ended, expires),) = answer.rows
            self._rates[demand] = usage.Rate(running, ended, None, None)
            if ended >= demand.limit:
                self._next_expiry[demand] = _EPOCH + timedelta(seconds=expires, microseconds=1)
        for resource, queue in {each.resource: each.exclusion.name for each in by_kind[Resource.QUEUE_COST]}.items():
            self._used[resource] = usage.cost_of_queue(unit.tx, queue)
        for demand in by_kind[Resource.RATE]:
            if unit.changes.logs:
                unit.flush()  # The completions of this very commit count too.
            self._rates[demand] = self._count(unit, demand, now or clock.precise())

    def _count(self, unit: Unit, demand: Demand, now: datetime) -> usage.Rate:
        window, observed = timedelta(seconds=demand.window), self._observed.get(demand, [])
        since = now.replace(microsecond=0) - window
        expired = [each for each in observed if each[0] <= now][-1:]
        expired_id = expired[0][1] if expired else 0
        rate = usage.rate(unit.tx, demand.exclusion.name, demand.action, since, expired_id, demand.limit)
        if rate.newest_id and demand.window <= _LONGEST_OBSERVED_WINDOW:
            is_new = not observed or observed[-1][1] != rate.newest_id
            added = [(clock.precise() + window, rate.newest_id)] if is_new else []
            self._observed[demand] = expired + [each for each in observed if each[0] > now] + added
            self._next_expiry[demand] = next((at for at, _ in self._observed[demand] if at > now), datetime.max)
        return rate

    def fits(self, demand: Demand) -> bool:
        rate = self._rates.get(demand)
        used = self._used[demand.resource] + (rate.running + rate.completed if rate else 0)
        return used + demand.amount <= demand.limit

    def full_until(self, demand: Demand) -> datetime:
        """The demand is sure not to fit before this moment."""
        if demand.kind is Resource.PARTITION_RATE:
            return self._next_expiry.get(demand, datetime.min)
        rate = self._rates.get(demand)
        if rate and rate.oldest_at and rate.completed >= demand.limit:
            stored = rate.oldest_at + timedelta(seconds=demand.window + 1)
            return min(stored, self._next_expiry.get(demand, stored))
        return datetime.min

    def charge(self, attempt: Attempt) -> None:
        job = attempt.job
        self._used[Resource.RATE, fold(_action(attempt) or job.handler)] += 1
        if line := attempt.rate_line:
            self._used[Resource.PARTITION_RATE, line] += 1
        self._used[Resource.QUEUE_COST, fold(job.queue)] += job.cost_units
        if group := job.concurrency_group:
            self._used[Resource.GROUP_SLOTS, fold(group)] += 1
            self._used[Resource.GROUP_COST, fold(group)] += job.cost_units


def _rate_demand(attempt: Attempt, most: int, window: int) -> Demand:
    job = attempt.job
    if job.concurrency_group and (line := attempt.rate_line):
        exclusion = Exclusion("concurrency_group", job.concurrency_group)
        return Demand(Resource.PARTITION_RATE, most, 1, exclusion, window, job.handler, line)
    if action := _action(attempt):
        exclusion = Exclusion("handler", job.handler, "action", action)
    elif (stored := markers.rate_limit(most, window)) in job.payload:
        # A limit that came with the job holds up only the jobs that have the same.
        exclusion = Exclusion("handler", job.handler, "payload", stored)
    else:
        exclusion = Exclusion("handler", job.handler)
    return Demand(Resource.RATE, most, 1, exclusion, window)


def _action(attempt: Attempt) -> str | None:
    """The jobs of all machines have one handler, but each action has its own rate."""
    return attempt.handler.name if attempt.handler and attempt.handler.kind == "action" else None


def _budgets(given: Mapping[str, int]) -> dict[str, int]:
    return {fold(name): budget for name, budget in given.items() if budget > 0}
