"""Commands that set Queuety up and check it."""

import click

from queuety import Queuety

from .loading import pass_app
from .output import success
from .text import count


@click.command()
@click.option("--sql", is_flag=True, help="Print the statements for MySQL and MariaDB instead, without connecting.")
@pass_app
def install(app: Queuety, sql: bool) -> None:
    """Create the tables that are missing. Safe to repeat."""
    if sql:
        click.echo(app.configuration.schema(), nl=False)
        return
    created, address = app.install(), app.configuration.address
    success(f"Created {count(len(created), 'table')} in {address}." if created else f"{address} has every table.")
