"""Commands for jobs and their queues."""

from dataclasses import astuple
from typing import Any

import click

from queuety import JobStatus, NotFound, Priority, Queuety
from queuety.api.overview import job as job_view
from queuety.api.overview import read
from queuety.runtime.jobs.explain import allowed_attempts
from queuety.values import limits

from .loading import AppCommand, app_name
from .output import progress_bar, say, show_document, show_fields, show_lines, show_record, show_rows, success
from .params import NATURAL, POSITIVE, format_option, id_argument, json_option, limit_option, list_format_option
from .text import count

_PRIORITIES = {spelling: each for each in Priority for spelling in (str(each.value), each.name.lower())}
_force = click.option("--force", is_flag=True, help="Go ahead although this process lacks a hook that follows.")
_queue_filter = click.option("--queue", metavar="NAME", help="Only this queue.")


@click.command(cls=AppCommand)
@click.argument("handler")
@json_option("--payload", "The job's arguments")
@click.option("--queue", metavar="NAME", help="By default the handler's own, else default.")
@click.option("--priority", type=click.Choice(list(_PRIORITIES), case_sensitive=False))
@click.option("--delay", metavar="SECONDS", type=NATURAL, help="Do not run it before then.")
@click.option("--unique", is_flag=True, help="Add nothing while the same job is open.")
@click.option("--debounce", metavar="SECONDS", type=POSITIVE, help="Run it once, this long after the last dispatch.")
@click.option("--partition", metavar="NAME", help="Such as acme, or {tenant} to take it from the payload.")
@format_option
def dispatch(app: Queuety, handler: str, payload: Any, priority: str | None, form: str, **options: Any) -> None:
    """Queue a job. HANDLER is a Python handler's name or a PHP class."""
    job_id = app.dispatch(handler, payload, priority=None if priority is None else _PRIORITIES[priority], **options)
    success(f"Dispatched job #{job_id}.", form, id=job_id)


@click.command(cls=AppCommand)
@_queue_filter
@format_option
def status(app: Queuety, queue: str | None, form: str) -> None:
    """Count the jobs in each status."""
    columns = ("Queue", "Pending", "Processing", "Completed", "Failed", "Buried")
    show_rows(columns, [(queue or "all", *astuple(app.jobs.stats(queue or None)))], form)


@click.command("list", cls=AppCommand)
@_queue_filter
@click.option("--status", type=click.Choice([each.value for each in JobStatus]))
@limit_option()
@list_format_option
def list_jobs(app: Queuety, queue: str | None, status: Any, limit: int, form: str) -> None:
    """List the newest jobs."""
    columns = ("id", "queue", "handler", "status", "attempts", "priority", "created_at")
    show_fields(columns, app.jobs.list(queue=queue, status=status, limit=limit), form)


@click.command(cls=AppCommand)
@id_argument("job_id")
@format_option
def inspect(app: Queuety, job_id: int, form: str) -> None:
    """Show a job with its payload, its result and its log."""
    if (job := app.jobs.get(job_id)) is None:
        raise _no_job(job_id)
    history = app.jobs.logs(job_id=job_id, limit=limits.ID)
    returned = read(app, job_view.result, job_id)
    if form != "table":
        show_record(vars(job) | returned | {"log": history}, form)
        return
    say(f"Job #{job.id}")
    lines = {
        "Handler:": job.handler,
        "Queue:": job.queue,
        "Status:": job.status,
        "Priority:": job.priority,
        "Attempts:": f"{job.attempts}/{allowed_attempts(vars(job))}",
        "Created:": job.created_at,
        "Available at:": job.available_at,
        "Reserved at:": job.reserved_at,
        "Completed at:": job.completed_at,
        "Failed at:": job.failed_at,
        "Error:": job.error_message,
        "Why:": job.explanation,
        "Workflow ID:": job.workflow_id,
        "Step index:": job.step_index,
        "Depends on:": job.depends_on,
        "Batch ID:": job.batch_id,
        "Result error:": returned["result_error"],
        "Progress:": job.progress or None,
    }
    show_lines(lines, max(map(len, lines)))
    say("Payload:")
    show_document(job.payload)
    if returned["result"] is not None:
        say("Result:")
        show_document(returned["result"])
    if history:
        say("Log history:")
        show_fields(("id", "event", "attempt", "duration_ms", "error_message", "created_at"), history, form)


@click.command(cls=AppCommand)
@id_argument("job_id")
def retry(app: Queuety, job_id: int) -> None:
    """Give a buried job another attempt, or end a pending one's wait."""
    app.jobs.retry(job_id)
    success(f"Job #{job_id} will be retried.")


@click.command("retry-buried", cls=AppCommand)
@click.option("--handler", metavar="NAME", help="Only this handler. * stands for any text.")
@_queue_filter
@click.option("--error", metavar="TEXT", help="Only jobs whose error contains this.")
@format_option
def retry_buried(app: Queuety, handler: str | None, queue: str | None, error: str | None, form: str) -> None:
    """Retry the buried jobs that match every filter. A workflow's steps are retried with `workflow retry`."""
    number = app.jobs.retry_buried(handler=handler, queue=queue, error=error)
    is_part = handler and not number and "*" not in handler
    hint = f" For every handler with that in its name, use --handler '*{handler}*'." if is_part else ""
    success(f"Retried {count(number, 'buried job')}.{hint}", form, retried=number)


@click.command(cls=AppCommand)
@id_argument("job_id")
@_force
def bury(app: Queuety, job_id: int, force: bool) -> None:
    """Give up on a job. Its workflow, batch or chain learns of it, as after a last failure."""
    app.jobs.bury(job_id, force=force)
    success(f"Job #{job_id} buried.")


@click.command(cls=AppCommand)
@id_argument("job_id")
@_force
def delete(app: Queuety, job_id: int, force: bool) -> None:
    """Delete a job."""
    if not app.jobs.delete(job_id, force=force):
        raise _no_job(job_id)
    success(f"Job #{job_id} deleted.")


@click.command(cls=AppCommand)
@format_option
def recover(app: Queuety, form: str) -> None:
    """Free the jobs of workers that have died. Running workers free Python's by themselves.

    It frees PHP's too, but cannot see a class's $tries or config(). `wp queuety recover` can.
    """
    number = app.jobs.recover()
    success(f"Recovered {count(number, 'stale job')}.", form, recovered=number)


@click.command(cls=AppCommand)
@click.option("--older-than", metavar="DAYS", type=NATURAL, help="By default the setting retention_days.")
@format_option
def purge(app: Queuety, older_than: int | None, form: str) -> None:
    """Delete old completed jobs, a batch at a time."""
    with progress_bar("Purging") as advance:
        number = app.jobs.purge(older_than_days=older_than, on_progress=advance)
    success(f"Purged {count(number, 'completed job')}.", form, purged=number)


@click.command(cls=AppCommand)
@click.argument("queue")
def pause(app: Queuety, queue: str) -> None:
    """Stop workers from taking jobs off a queue. Dispatching to it goes on."""
    app.jobs.pause(queue)
    success(f"Queue '{queue}' paused.")


@click.command(cls=AppCommand)
@click.argument("queue")
def resume(app: Queuety, queue: str) -> None:
    """Let workers take jobs off a paused queue again."""
    app.jobs.resume(queue)
    success(f"Queue '{queue}' resumed.")


@click.command(cls=AppCommand)
@click.option("--minutes", metavar="N", type=POSITIVE, default=60, show_default=True, help="How far to look back.")
@click.option("--handler", metavar="NAME", help="Only this handler.")
@list_format_option
def metrics(app: Queuety, minutes: int, handler: str | None, form: str) -> None:
    """Show each handler's counts, durations and error rate."""
    columns = ("handler", "completed", "failed", "avg_ms", "p95_ms", "error_rate")
    show_fields(columns, app.jobs.metrics(minutes=minutes, handler=handler), form)


@click.command(cls=AppCommand, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@list_format_option
def discover(app: Queuety, form: str) -> None:
    """List the handlers that the app registers."""
    if extra := click.get_current_context().args:
        raise click.UsageError(
            f"discover takes no {extra[0]!r}. It scans no folder, since importing the app registers its handlers: "
            "use --app tasks:app."
        )
    if not app_name():
        raise click.UsageError("Name the app whose handlers to list, as in --app tasks:app.")
    rows = [(each.function, each.kind, each.name, each.queue) for each in app.handlers()]
    show_rows(("class", "type", "name", "queue"), rows, form, absent="-")


def _no_job(job_id: int) -> NotFound:
    return NotFound(f"There is no job {job_id}. `queuety list` shows the newest.")
