"""`queuety wordpress`."""

import click

from queuety import Queuety

from .loading import AppGroup, app_name
from .output import success
from .params import format_option
from .text import count


@click.group(cls=AppGroup)
def wordpress() -> None:
    """Work beside the PHP of a WordPress site."""


@wordpress.command()
@click.option("--output", metavar="PATH", help="A file or folder, or - to print it. By default the site's mu-plugins.")
def bridge(app: Queuety, output: str | None) -> None:
    """Write the must-use plugin by which PHP and Python use each other's handlers and hooks.

    Run it again whenever the app's handlers or their options change.
    """
    if not app_name():
        raise click.UsageError("The bridge is written for the handlers of an app. Give --app.")
    if output == "-":
        click.echo(app.wordpress.bridge(), nl=False)
    else:
        success(f"Wrote {app.wordpress.write_bridge(output)}. Restart `wp queuety work`, so that it is loaded.")


@wordpress.command()
@click.argument("handler")
@click.option("--from", "source", metavar="QUEUE", required=True)
@click.option("--to", "target", metavar="QUEUE", required=True)
@format_option
def move(app: Queuety, handler: str, source: str, target: str, form: str) -> None:
    """Move the pending jobs of HANDLER to a queue that its language serves."""
    moved = app.wordpress.move(handler, source, target)
    success(f"Moved {count(moved, 'job')} to the queue '{target}'.", form, moved=moved)
