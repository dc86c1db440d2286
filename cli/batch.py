"""`queuety batch`."""

import click

from queuety import NotFound, Queuety

from .loading import AppGroup
from .output import show_fields, show_record, success, warn
from .params import format_option, id_argument, limit_option, list_format_option


@click.group(cls=AppGroup)
def batch() -> None:
    """Inspect and cancel batches."""


@batch.command("list")
@limit_option()
@list_format_option
def list_batches(app: Queuety, limit: int, form: str) -> None:
    """List the newest batches. Progress is in percent."""
    counts = ("total_jobs", "pending_jobs", "failed_jobs", "progress")
    show_fields(("id", "name", *counts, "cancelled", "created_at", "finished_at"), app.batches.list(limit=limit), form)


@batch.command()
@id_argument("batch_id")
@format_option
def status(app: Queuety, batch_id: int, form: str) -> None:
    """Show a batch's counts, failed jobs and callbacks."""
    if (found := app.batches.get(batch_id)) is None:
        raise NotFound(f"There is no batch {batch_id}. `queuety batch list` shows those that exist.")
    show_record(vars(found) | {"progress": found.progress}, form)


@batch.command()
@id_argument("batch_id")
@click.option("--force", is_flag=True, help="Leave a callback that this process lacks to a worker that has it.")
def cancel(app: Queuety, batch_id: int, force: bool) -> None:
    """Start no more of a batch's jobs."""
    if app.batches.cancel(batch_id, force=force):
        success(f"Batch #{batch_id} cancelled.")
    else:
        warn(f"Batch #{batch_id} has already ended.")
