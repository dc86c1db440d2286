"""Pages of jobs, runs, batches and schedules."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ... import store
from ...compat.state import version_spellings
from ...runtime.core import Unit
from ...store import matching
from ...store import overview_pages as pages
from ...values.errors import NotFound
from ...values.rows import Row
from ...values.statuses import JobStatus, WorkflowStatus
from ..checks import member, without_none
from .paging import PAGE_SIZE, Page, id_in, search, search_named


def job_filters(unit: Unit, typed: Mapping[str, Any]) -> dict[str, Any]:
    """The filters for what a person typed. A handler or queue that no job has is taken as a part of a name.

    The keys are `status`, `queue`, `handler`, `error`, `workflow_id` and `batch_id`. None is no filter.
    """
    filters = without_none(**typed)
    if "status" in filters:
        member(JobStatus, filters["status"])
    for column in ("handler", "queue"):
        name = filters.get(column)
        if not name or matching.is_pattern(name) or pages.any_job_has(unit.tx, column, name):
            continue
        if column == "handler" and (job_id := id_in(name)):
            del filters[column]
            filters["id"] = job_id
        else:
            filters[column] = f"{matching.WILDCARD}{name}{matching.WILDCARD}"
    return filters


def jobs(unit: Unit, filters: Mapping[str, Any], before: int | None) -> Page[Row]:
    if "id" in filters:
        return Page(pages.jobs(unit.tx, [filters["id"]], filters, 1))
    return search(partial(pages.job_ids, unit.tx, filters), lambda ids, n: pages.jobs(unit.tx, ids, filters, n), before)


def runs(
    unit: Unit,
    before: int | None,
    *,
    status: str | None = None,
    name: str | None = None,
    version: str | None = None,
    key: str | None = None,
    size: int = PAGE_SIZE,
) -> Page[Row]:
    """`name` is any part of a name, or an id. `key` is a whole key or, if no run has that, any part of one."""
    status = status and member(WorkflowStatus, status)
    pieces = version_spellings(version) if version else []
    rows = partial(pages.runs, unit.tx, status=status, state_has=pieces)
    if key and (run_id := store.keys.workflow_of(unit.tx, key)):
        page = Page(rows([run_id], 1, name=None if id_in(name) == run_id else name))
    else:
        page = search_named(partial(pages.run_ids, unit.tx, status), partial(rows, key=key), name, before, size)
    return page.with_items(run_lines(unit, page.items))


def run_lines(unit: Unit, rows: list[Row]) -> list[Row]:
    """Adds each run's key, and its version and step name unless its state is too large for a listing."""
    keys, lines = pages.run_keys(unit.tx, [row["id"] for row in rows]), []
    for row in rows:
        run = unit.runs.of_row(row | {"state": row["state"] or "{}"})
        version = run.workflow.version
        name = None if run.step.name == str(run.current_step) else run.step.name
        lines.append(row | {"state": None, "key": keys.get(run.id), "version": version, "step_name": name})
    return lines


def batches(unit: Unit, name: str | None, before: int | None) -> Page[Row]:
    return search_named(partial(pages.ids, unit.tx, "batches", {}), partial(pages.batches, unit.tx), name, before)


def batch(unit: Unit, batch_id: int) -> Row:
    if rows := pages.batches(unit.tx, [batch_id], 1):
        return rows[0]
    raise NotFound(f"There is no batch {batch_id}.")


def schedules(unit: Unit, before: int | None) -> Page[Row]:
    return search(partial(pages.schedule_ids, unit.tx), partial(pages.schedules, unit.tx), before)
