"""`queuety schedule`."""

from typing import Any

import click

from queuety import Queuety

from .loading import AppGroup
from .output import show_rows, success, warn
from .params import format_option, json_option, list_format_option
from .text import count

_key = click.option("--key", metavar="KEY", help="Tells the schedule from the handler's others.")


@click.group(cls=AppGroup)
def schedule() -> None:
    """Manage jobs that are queued again and again."""


@schedule.command("list")
@list_format_option
def list_schedules(app: Queuety, form: str) -> None:
    """List the schedules. Times are in UTC."""
    schedules = app.schedules.list()
    has_keys = any(each.key for each in schedules)
    rows = [
        (
            each.id,
            each.handler,
            f"{each.expression} ({each.timezone})" if each.timezone else each.expression,
            each.expression_type,
            each.queue,
            "yes" if each.enabled else "no",
            each.last_run,
            each.next_run,
            *[each.key] * has_keys,
        )
        for each in schedules
    ]
    columns = ("ID", "Handler", "Expression", "Type", "Queue", "Enabled", "Last Run", "Next Run", *["Key"] * has_keys)
    show_rows(columns, rows, form, absent="—")


@schedule.command()
@click.argument("handler")
@click.option("--every", metavar="INTERVAL", help="Such as '5 minutes'.")
@click.option("--cron", metavar="EXPRESSION", help="Such as '0 3 * * *'.")
@click.option("--timezone", metavar="ZONE", help="For --cron, such as Europe/Paris. By default UTC.")
@json_option("--payload", "The job's arguments")
@click.option("--queue", metavar="NAME", help="By default the handler's own, else default.")
@click.option(
    "--overlap",
    type=click.Choice(["allow", "skip", "buffer"]),
    default="allow",
    help="What to do while the last job is still open.",
)
@_key
@click.option("--replace", is_flag=True, help="Change a schedule that exists, without a warning.")
@format_option
def add(app: Queuety, handler: str, payload: Any, form: str, **options: Any) -> None:
    """Set a handler's schedule. With --key it can have several."""
    if (options["every"] is None) == (options["cron"] is None):
        raise click.UsageError("Give either --every or --cron.")
    schedule_id = app.schedules.add(handler, payload, **options)
    success(f"Schedule #{schedule_id} set for {_label(handler, options['key'])}.", form, id=schedule_id)


@schedule.command()
@click.argument("handler")
@_key
def remove(app: Queuety, handler: str, key: str | None) -> None:
    """Delete a handler's schedule. Jobs already queued stay."""
    if app.schedules.remove(handler, key=key):
        success(f"Schedule for {_label(handler, key)} removed.")
    else:
        warn(f"There is no schedule for {_label(handler, key)}.")


@schedule.command()
@click.argument("handler")
@_key
def disable(app: Queuety, handler: str, key: str | None) -> None:
    """Stop a schedule until it is enabled."""
    app.schedules.disable(handler, key=key)
    success(f"Schedule for {_label(handler, key)} disabled.")


@schedule.command()
@click.argument("handler")
@_key
def enable(app: Queuety, handler: str, key: str | None) -> None:
    """Let a schedule run again."""
    app.schedules.enable(handler, key=key)
    success(f"Schedule for {_label(handler, key)} enabled.")


@schedule.command()
@format_option
def run(app: Queuety, form: str) -> None:
    """Queue the jobs that are due. Running workers do this by themselves."""
    number = app.schedules.run()
    success(f"Queued {count(number, 'scheduled job')}.", form, queued=number)


@schedule.command("run-now")
@click.argument("handler")
@_key
@format_option
def run_now(app: Queuety, handler: str, key: str | None, form: str) -> None:
    """Queue a schedule's job once more. Its next run stays."""
    job_id = app.schedules.run_now(handler, key=key)
    success(f"Queued job #{job_id} for {_label(handler, key)}.", form, id=job_id)


def _label(handler: str, key: str | None) -> str:
    return f"{handler} ({key})" if key else handler
