"""Each change that the dashboard offers: its path, and the call that makes it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..api import buried, jobs, machines, workflow_signals
from ..api.checks import without_none
from ..api.overview import buried as buried_jobs
from ..api.overview import read
from ..compat.machine_views import MachineRun
from ..runtime.workflows.status import WorkflowRun
from ..values.definitions import LIMITS
from ..values.errors import InvalidArgument, InvalidState, StaleAnswer
from . import fields
from .formats import caps, plural, stamp
from .params import Params
from .state import Dashboard


class Done(NamedTuple):
    message: str
    path: str
    """Where a browser without scripts goes next."""


Action = Callable[[Dashboard, Params], Done]

ACTIONS: dict[str, Action] = {}


def _at(path: str) -> Callable[[Action], Action]:
    return lambda action: ACTIONS.setdefault(path, action)


def _run(form: Params, what: str) -> Done:
    return Done(f"Workflow #{form.id} {what}.", f"/workflows/{form.id}")


def _machine(form: Params, what: str) -> Done:
    return Done(f"Machine #{form.id} {what}.", f"/machines/{form.id}")


def _answer(form: Params, note_key: str) -> Any:
    """The fields, with the plain text of `note` added to them."""
    note = form.text("note")
    return fields.merged(fields.data_of(form), {note_key: note} if note else {})


def _sender(form: Params) -> dict[str, Any]:
    """A page names the visit that it showed. A script may name only the step."""
    gate, step = form.text("gate"), form.number("step")
    if gate is None and step is None:
        raise InvalidArgument("The field gate is missing. An answer must name the gate, or its step.")
    return {"gate": gate, "step": step, "by": form.by}


def _require_caps_as_shown(dashboard: Dashboard, form: Params) -> None:
    """Somebody else may have answered the request for a higher cap."""
    run = dashboard.app.workflow_status(form.required_number("asker")) if form.text("caps") else None
    if run and (now := caps(run.spend)) != form.text("caps"):
        raise StaleAnswer(f"The cap of workflow #{run.workflow_id} is now {now}. This answer was not used.")


def _require_failure_as_shown(form: Params, status: Callable[[int], WorkflowRun | MachineRun | None]) -> None:
    """Somebody else may have retried it, and it may have failed anew at work that nobody has looked at."""
    if (shown := form.text("failed_at")) and (now := status(form.id)) and stamp(now.failed_at) != shown:
        raise StaleAnswer(f"#{form.id} has been retried since the failure that the page showed. Nothing was changed.")


def _require_no_more_than_shown(matching: int, seen: int | None, done: str) -> None:
    if seen is not None and matching > seen:
        raise InvalidState(f"{plural(matching, 'job')} match now, and the page showed {seen:,}. None was {done}.")


def _job_filters(form: Params) -> dict[str, Any]:
    """As the page resolved them. Resolving a name again could widen it, once its own jobs are gone."""
    owners = without_none(**{name: form.number(name) for name in ("workflow_id", "batch_id")})
    return buried.filters(*map(form.text, ("handler", "queue", "error"))) | owners


@_at("/workflows/{id}/approve")
def approve(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.workflows.approve(form.id, _answer(form, "note"), **_sender(form))
    return _run(form, "is approved")


@_at("/workflows/{id}/reject")
def reject(dashboard: Dashboard, form: Params) -> Done:
    signal = dashboard.app.workflows.reject(
        form.id, _answer(form, "reason"), force=bool(form.text("force")), **_sender(form)
    )
    return _run(form, "is rejected" if signal else "is rejected, and so cancelled")


@_at("/workflows/{id}/input")
def submit_input(dashboard: Dashboard, form: Params) -> Done:
    if (data := fields.data_of(form)) is None:
        raise InvalidArgument("Fill in at least one field.")
    dashboard.app.workflows.submit_input(form.id, data, **_sender(form))
    return _run(form, "has its input")


@_at("/workflows/{id}/signal")
def signal(dashboard: Dashboard, form: Params) -> Done:
    sender = workflow_signals.sender_of(form.by, step=form.number("step"))._replace(visit=form.text("visit"))
    dashboard.app.workflows._send(form.id, None, fields.data_of(form), form.required("name"), sender, None)
    return _run(form, "has the signal")


@_at("/workflows/{id}/pause")
def pause_run(dashboard: Dashboard, form: Params) -> Done:
    was_running = dashboard.app.workflows.pause(form.id, by=form.by)
    return _run(form, "is paused" if was_running else "was not running, so nothing has changed")


@_at("/workflows/{id}/resume")
def resume_run(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.workflows.resume(form.id, by=form.by)
    return _run(form, "is running again")


@_at("/workflows/{id}/retry")
def retry_run(dashboard: Dashboard, form: Params) -> Done:
    _require_failure_as_shown(form, dashboard.app.workflows.status)
    dashboard.app.workflows.retry(form.id, by=form.by, max_spend=None, **{name: form.number(name) for name in LIMITS})
    return _run(form, "is running again")


@_at("/flows/{id}/retry")
def retry_flow(dashboard: Dashboard, form: Params) -> Done:
    _require_failure_as_shown(form, dashboard.app.workflows.status)
    raised = {name: form.number(name) for name in ("max_node_executions", "max_runtime_duration_ms", "max_cost_units")}
    dashboard.app.flows.retry(form.id, by=form.by, max_spend=None, **raised)
    return _run(form, "is running again")


@_at("/workflows/{id}/raise")
def raise_cap(dashboard: Dashboard, form: Params) -> Done:
    _require_caps_as_shown(dashboard, form)
    given = zip(form.every("unit"), form.every("amount"), strict=False)
    dashboard.app.workflows.retry(
        form.id, max_spend={unit: amount for unit, amount in given if amount.strip()}, by=form.by
    )
    return _run(form, "goes on under its new cap")


@_at("/workflows/{id}/cancel")
def cancel_run(dashboard: Dashboard, form: Params) -> Done:
    _require_caps_as_shown(dashboard, form)
    dashboard.app.workflows.cancel(form.id, reason=form.text("reason"), force=bool(form.text("force")), by=form.by)
    return _run(form, "is cancelled")


@_at("/jobs/{id}/retry")
def retry_job(dashboard: Dashboard, form: Params) -> Done:
    jobs.retry(dashboard.app._hub.runtime, form.id, only=form.text("status"))
    return Done(f"Job #{form.id} is due now.", f"/jobs/{form.id}")


@_at("/jobs/{id}/bury")
def bury_job(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.jobs.bury(form.id)
    return Done(f"Job #{form.id} is buried.", f"/jobs/{form.id}")


@_at("/buried/retry")
def retry_buried(dashboard: Dashboard, form: Params) -> Done:
    filters = _job_filters(form)
    matching = read(dashboard.app, buried_jobs.summary, filters).retryable.value
    _require_no_more_than_shown(matching, form.number("count"), "retried")
    count = buried.retry(dashboard.app._hub.runtime, filters)
    return Done(f"Retried {plural(count, 'job')}.", "/jobs?status=buried")


@_at("/buried/delete")
def delete_buried(dashboard: Dashboard, form: Params) -> Done:
    filters, seen = _job_filters(form), form.required_number("count")
    matching = read(dashboard.app, buried_jobs.summary, filters).total.value
    _require_no_more_than_shown(matching, seen, "deleted")
    count = buried.delete(dashboard.app._hub.runtime, filters)
    kept = f" Kept {matching - count:,} that other jobs wait for, or that are no longer buried." * (matching > count)
    return Done(f"Deleted {plural(count, 'job')}.{kept}", "/jobs?status=buried")


@_at("/queues/pause")
def pause_queue(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.jobs.pause(form.required("queue"))
    return Done(f"The queue {form.text('queue')} is paused.", "/")


@_at("/queues/resume")
def resume_queue(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.jobs.resume(form.required("queue"))
    return Done(f"The queue {form.text('queue')} is open again.", "/")


@_at("/batches/{id}/cancel")
def cancel_batch(dashboard: Dashboard, form: Params) -> Done:
    was_open = dashboard.app.batches.cancel(form.id, force=bool(form.text("force")))
    return Done(f"Batch #{form.id} {'is cancelled' if was_open else 'had already ended'}.", f"/batches/{form.id}")


@_at("/schedules/pause")
def pause_schedule(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.schedules.disable(form.required("handler"), key=form.text("key"))
    return Done(f"The schedule of {form.text('handler')} is paused.", "/schedules")


@_at("/schedules/resume")
def resume_schedule(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.schedules.enable(form.required("handler"), key=form.text("key"))
    return Done(f"The schedule of {form.text('handler')} is on again.", "/schedules")


@_at("/schedules/run")
def run_schedule(dashboard: Dashboard, form: Params) -> Done:
    job_id = dashboard.app.schedules.run_now(form.required("handler"), key=form.text("key"))
    return Done(f"Queued job #{job_id} for {form.text('handler')}.", f"/jobs/{job_id}")


@_at("/machines/{id}/send")
def send_event(dashboard: Dashboard, form: Params) -> Done:
    event, payload = form.required("event"), fields.data_of(form)
    error = machines.offer(
        dashboard.app._hub, form.id, form.text("state"), form.number("visit"), event, payload, form.by
    )
    if isinstance(error, InvalidState):
        raise error
    if error:
        raise InvalidState(f"`{event}` was rejected: its guard raised {type(error).__name__}: {error}")
    machine = dashboard.app.machines.status(form.id)
    now = f" Machine #{form.id} is now in `{machine.current_state}`." if machine else ""
    return Done(f"Sent `{event}`.{now}", f"/machines/{form.id}")


@_at("/machines/{id}/retry")
def retry_machine(dashboard: Dashboard, form: Params) -> Done:
    _require_failure_as_shown(form, dashboard.app.machines.status)
    dashboard.app.machines.retry(form.id, by=form.by)
    return _machine(form, "is running again")


@_at("/machines/{id}/cancel")
def cancel_machine(dashboard: Dashboard, form: Params) -> Done:
    dashboard.app.machines.cancel(form.id, by=form.by)
    return _machine(form, "is cancelled")


@_at("/mend")
def mend(dashboard: Dashboard, form: Params) -> Done:
    found = dashboard.findings.mend()
    return Done(f"Mended {sum(each.mended for each in found)} of {len(found)}.", "/")
