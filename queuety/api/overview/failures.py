"""The parts of a run that failed, each with its item: the items of `for_each` steps, and child runs."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from ... import store
from ...compat.items import FailedItem, Items
from ...engine.run import Run
from ...runtime.core import Unit
from ...store import overview_pages as pages
from ...values import limits
from ...values.definitions import ForEach, StartWorkflows, WorkflowWait
from ...values.rows import Row
from ...workflows.steps.workflow_wait import WorkflowWaitRules
from . import listings

MOST_LISTED = 50


class Item(NamedTuple):
    value: Any
    path: list[str]
    """Where it is in the run's state."""


@dataclass(frozen=True)
class FailedItems:
    first: list[FailedItem]
    at_step: Counter[int]
    """How many there are in all."""


@dataclass(frozen=True)
class ChildRuns:
    rows: list[Row]
    """The failed ones first, and then the newest. A started run's row has its `item`."""
    statuses: Counter[str]
    failed_at_step: Counter[int]


def failed_items(unit: Unit, run: Run) -> FailedItems:
    passes = [each for step in run.steps() if isinstance(step, ForEach) and (each := run.items(step.index))]
    first = (each for items in passes if items.failed for each in _first_failures(unit, run, items))
    return FailedItems([*islice(first, MOST_LISTED)], Counter({items.step_index: items.failed for items in passes}))


def _first_failures(unit: Unit, run: Run, items: Items) -> list[FailedItem]:
    indexes = [*islice(filter(items.has_failure, range(len(items.items))), MOST_LISTED)]
    stored = store.items.among(unit.tx, run.id, indexes) if items.failed_bits else {}
    return items.failed_items(indexes, stored)


def children(unit: Unit, run: Run) -> ChildRuns:
    """Runs that it has run, started or waits for. A started run has no parent in its row."""
    by_step: dict[int, list[int]] = {}
    items: dict[int, Item] = {}
    for step in run.steps():
        if isinstance(step, StartWorkflows):
            started = run.state.list_at(step.result_key)
            by_step[step.index] = ids = [*filter(None, map(_id, started))]
            key = step.items_key
            # A later step may have replaced the list.
            if len(given := run.state.map_at(key)) == len(ids):
                items |= {each: Item(given[place], [key, place]) for each, place in zip(ids, given, strict=True)}
        elif isinstance(step, WorkflowWait) and step.index <= run.current_step:
            by_step[step.index] = WorkflowWaitRules(step).ids(run)
    statuses = pages.child_statuses(unit.tx, run.id)
    statuses |= pages.run_statuses(unit.tx, sorted({each for ids in by_step.values() for each in ids}))

    def rank(run_id: int) -> tuple[bool, int]:
        return statuses[run_id] != "failed", -run_id

    rows = listings.run_lines(unit, pages.runs(unit.tx, sorted(statuses, key=rank)[:MOST_LISTED], MOST_LISTED))
    return ChildRuns(
        sorted((row | {"item": items.get(row["id"])} for row in rows), key=lambda row: rank(row["id"])),
        Counter(statuses.values()),
        Counter({step: sum(statuses.get(each) == "failed" for each in ids) for step, ids in by_step.items()}),
    )


def _id(stored: Any) -> int | None:
    return stored if type(stored) is int and 0 < stored <= limits.ID else None
