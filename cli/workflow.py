"""`queuety workflow`."""

import click

from .workflow_status import status


@click.group(commands=[status])
def workflow() -> None:
    """Start, inspect and steer workflows."""
