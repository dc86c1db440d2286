"""Each page: its path, what it reads, and its template."""

from collections.abc import Callable
from typing import Any

from ..api.overview import buried, flow, job, listings, load, machine, read, run, spend, timeline
from ..api.overview import inbox as gates
from ..values.errors import InvalidArgument, NotFound
from ..values.statuses import JobStatus, MachineStatus, WorkflowStatus
from . import graph
from .params import Params
from .state import Dashboard

Shown = tuple[str, dict[str, Any]]
View = Callable[[Dashboard, Params], Shown]

PERIODS = {"1h": (60, 60), "24h": (1800, 48), "7d": (10800, 56)}
"""The seconds of one bar, and the number of bars."""

_RECENT_FAILURES = 3
_LOGS_OF_A_JOB = 100
_QUESTIONS = 50


def overview(dashboard: Dashboard, params: Params) -> Shown:
    period = params.text("period") or "1h"
    if period not in PERIODS:
        raise InvalidArgument(f"The period is one of {', '.join(PERIODS)}.")
    return "overview.html", {
        "load": read(dashboard.app, load.load),
        "buckets": read(dashboard.app, dashboard.activity.buckets, *PERIODS[period]),
        "period": period,
        "periods": PERIODS,
        "buried": _buried(dashboard, {}),
        "failed_machines": read(dashboard.app, machine.failed, _RECENT_FAILURES),
        "failures": read(dashboard.app, listings.runs, None, status="failed", size=_RECENT_FAILURES).items,
        "findings": dashboard.findings.latest(),
    }


def workflows(dashboard: Dashboard, params: Params) -> Shown:
    status, name, version, key = map(params.text, ("status", "name", "version", "key"))
    page = read(dashboard.app, listings.runs, params.before, status=status, name=name, version=version, key=key)
    return "workflows.html", {"page": page, "statuses": list(WorkflowStatus)}


def workflow(dashboard: Dashboard, params: Params) -> Shown:
    context = {"view": read(dashboard.app, run.view, params.id)}
    if graphed := read(dashboard.app, flow.view, params.id, params.before):
        drawing, actions = graph.draw(graphed.nodes, graphed.routes), read(dashboard.app, timeline.of_flow, params.id)
        return "flow.html", context | {"flow": graphed, "drawing": drawing, "timeline": actions}
    return "workflow.html", context | {"timeline": read(dashboard.app, timeline.of_run, params.id, params.before)}


def artifact(dashboard: Dashboard, params: Params) -> Shown:
    found = dashboard.app.workflows.artifact(params.id, params.required("key"))
    if found is None:
        raise NotFound(f"Workflow #{params.id} has no such artifact.")
    return "artifact.html", {"artifact": found}


def inbox(dashboard: Dashboard, params: Params) -> Shown:
    questions = [] if params.before else read(dashboard.app, spend.questions, _QUESTIONS)
    page = read(dashboard.app, gates.cards, params.before, gates.CARDS_PER_PAGE)
    return "inbox.html", {"page": page, "questions": questions, "may_have_more": len(questions) == _QUESTIONS}


def jobs(dashboard: Dashboard, params: Params) -> Shown:
    texts = {name: params.text(name) for name in ("status", "queue", "handler", "error")}
    owners = {"workflow_id": params.number("workflow"), "batch_id": params.number("batch")}
    filters = read(dashboard.app, listings.job_filters, texts | owners)
    lists_buried = filters.get("status") == JobStatus.BURIED and "id" not in filters
    return "jobs.html", {
        "page": read(dashboard.app, listings.jobs, filters, params.before),
        "statuses": [each for each in JobStatus if each is not JobStatus.FAILED],
        "filters": filters,
        "buried": _buried(dashboard, filters) if lists_buried else None,
    }


def one_job(dashboard: Dashboard, params: Params) -> Shown:
    if (found := dashboard.app.jobs.get(params.id)) is None:
        raise job.not_found(params.id)
    logs = dashboard.app.jobs.logs(job_id=found.id, limit=_LOGS_OF_A_JOB)[::-1]
    view, result = read(dashboard.app, job.view, found.id), read(dashboard.app, job.result, found.id)
    return "job.html", {"job": found, "logs": logs, "view": view, **result}


def batches(dashboard: Dashboard, params: Params) -> Shown:
    return "batches.html", {"page": read(dashboard.app, listings.batches, params.text("name"), params.before)}


def batch(dashboard: Dashboard, params: Params) -> Shown:
    found = read(dashboard.app, listings.batch, params.id)
    page = read(dashboard.app, listings.jobs, {"batch_id": params.id}, params.before)
    return "batch.html", {"batch": found, "page": page}


def schedules(dashboard: Dashboard, params: Params) -> Shown:
    return "schedules.html", {"page": read(dashboard.app, listings.schedules, params.before)}


def machines(dashboard: Dashboard, params: Params) -> Shown:
    page = read(dashboard.app, machine.listing, params.text("status"), params.text("name"), params.before)
    return "machines.html", {"page": page, "statuses": list(MachineStatus)}


def one_machine(dashboard: Dashboard, params: Params) -> Shown:
    view = read(dashboard.app, machine.view, params.id)
    return "machine.html", {
        "view": view,
        "drawing": graph.draw(view.nodes, view.routes),
        "timeline": read(dashboard.app, timeline.of_machine, params.id, params.before),
    }


def _buried(dashboard: Dashboard, filters: dict[str, Any]) -> buried.Buried:
    return dashboard.memo.get(("buried", *filters.items()), lambda: read(dashboard.app, buried.summary, filters))


def frame(dashboard: Dashboard) -> dict[str, Any]:
    """What every page shows."""
    return {"inbox_total": dashboard.memo.get("inbox", lambda: read(dashboard.app, gates.total))}


PAGES: dict[str, View] = {
    "/": overview,
    "/inbox": inbox,
    "/workflows": workflows,
    "/workflows/{id}": workflow,
    "/workflows/{id}/artifact": artifact,
    "/jobs": jobs,
    "/jobs/{id}": one_job,
    "/batches": batches,
    "/batches/{id}": batch,
    "/schedules": schedules,
    "/machines": machines,
    "/machines/{id}": one_machine,
}
