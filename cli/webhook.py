"""`queuety webhook`."""

import click

from queuety import NotFound, Queuety

from .loading import AppGroup
from .output import show_fields, success
from .params import format_option, id_argument, list_format_option


@click.group(cls=AppGroup)
def webhook() -> None:
    """Manage the URLs that are told when jobs end and workflows fail."""


@webhook.command()
@click.argument("event")
@click.argument("url")
@format_option
def add(app: Queuety, event: str, url: str, form: str) -> None:
    """Have workers POST each EVENT, such as job.buried, to an http or https URL."""
    webhook_id = app.webhooks.add(event, url)
    success(f"Webhook #{webhook_id} added for {event}.", form, id=webhook_id)


@webhook.command()
@id_argument("webhook_id")
def remove(app: Queuety, webhook_id: int) -> None:
    """Remove a webhook."""
    if not app.webhooks.remove(webhook_id):
        raise NotFound(f"There is no webhook {webhook_id}. `queuety webhook list` shows those that exist.")
    success(f"Webhook #{webhook_id} removed.")


@webhook.command("list")
@list_format_option
def list_webhooks(app: Queuety, form: str) -> None:
    """List the webhooks."""
    show_fields(("id", "event", "url", "created_at"), app.webhooks.list(), form)
