"""`queuety log`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from queuety import Queuety
from queuety.values import limits

from .loading import AppGroup, load_app
from .output import progress_bar, show_fields, success
from .params import ID, NATURAL, POSITIVE, format_option, list_format_option
from .text import count

_COLUMNS = ("id", "event", "handler", "job_id", "workflow_id", "step_index", "attempt", "duration_ms", "created_at")
_AGO = re.compile(r"-? *(\d+) *([a-z]+?)s?(?: ago)?")
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}


def read_moment(text: str, now: datetime) -> datetime:
    """A time as people write it. One with no zone is in UTC."""
    words, midnight = text.strip().lower(), now.replace(hour=0, minute=0, second=0, microsecond=0)
    if named := {"now": now, "today": midnight, "yesterday": midnight - timedelta(days=1)}.get(words):
        return named
    if ago := _AGO.fullmatch(words):
        for unit, seconds in _UNITS.items():
            if unit.startswith(ago[2]):
                return now - timedelta(seconds=int(ago[1]) * seconds)
    if words.startswith("@"):
        return datetime.fromtimestamp(int(words[1:]), UTC)
    moment = datetime.fromisoformat(words.removesuffix("utc").strip().upper())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _since(ctx: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else read_moment(text, datetime.now(UTC))
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter("Give a time such as '2026-03-01 14:00', '2 hours ago' or 'yesterday'.") from None


@click.group(cls=AppGroup, invoke_without_command=True)
@click.option("--job", "job_id", type=ID, help="Only this job's rows.")
@click.option("--workflow", "workflow_id", type=ID, help="Only this workflow's rows.")
@click.option("--handler", metavar="NAME", help="Only this handler's rows.")
@click.option("--event", metavar="NAME", help="Only this event, such as failed or buried.")
@click.option("--since", metavar="TIME", callback=_since, help="In UTC. With no other filter, 24 hours ago.")
@click.option("--limit", metavar="N", type=POSITIVE, help="By default 50, or all rows of a job or workflow.")
@list_format_option
def log(limit: int | None, form: str, **filters: Any) -> None:
    """Show the latest log rows that match every filter."""
    filters = {name: value for name, value in filters.items() if value is not None}
    if click.get_current_context().invoked_subcommand:
        if filters:
            raise click.UsageError("The filters choose what to show. `log purge` goes by age alone.")
        return
    filters = filters or {"since": datetime.now(UTC) - timedelta(days=1)}
    is_by_id = "job_id" in filters or "workflow_id" in filters
    rows = load_app().jobs.logs(**filters, limit=limit or (limits.ID if is_by_id else 50))
    newest_first = (filters.get("handler") or filters.get("event")) and not is_by_id
    show_fields(_COLUMNS, reversed(rows) if newest_first else rows, form)


@log.command()
@click.option("--older-than", metavar="DAYS", type=NATURAL, required=True)
@format_option
def purge(app: Queuety, older_than: int, form: str) -> None:
    """Delete old log rows."""
    with progress_bar("Purging") as advance:
        number = app.jobs.purge_logs(older_than_days=older_than, on_progress=advance)
    success(f"Purged {count(number, 'log row')}.", form, purged=number)
