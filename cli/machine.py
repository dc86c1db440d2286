"""`queuety machine`."""

from typing import Any

import click

from queuety import MachineRun, MachineStatus, NotFound, Queuety, QueuetyError

from .loading import AppGroup
from .output import say, show_document, show_lines, show_record, show_rows, success
from .params import NATURAL, by_option, format_option, id_argument, json_option, limit_option, list_format_option


@click.group(cls=AppGroup)
def machine() -> None:
    """Inspect and steer state machines."""


@machine.command("list")
@click.option("--status", type=click.Choice([each.value for each in MachineStatus]))
@click.option("--name", metavar="NAME", help="Only machines of this name.")
@limit_option()
@list_format_option
def list_machines(app: Queuety, status: Any, name: str | None, limit: int, form: str) -> None:
    """List the newest machines."""
    rows = [
        (each.machine_id, each.name, each.definition_version, each.status, each.current_state, each.updated_at)
        for each in app.machines.list(status=status, name=name, limit=limit)
    ]
    show_rows(("ID", "Name", "Version", "Status", "State", "UpdatedAt"), rows, form, absent="-")


@machine.command()
@id_argument("machine_id")
@format_option
def status(app: Queuety, machine_id: int, form: str) -> None:
    """Show a machine's state, the events that it takes, and its data."""
    found = _require(app, machine_id)
    if form != "table":
        show_record(found, form)
        return
    lines = {
        "Machine:": f"{found.name} (#{machine_id})",
        "Status:": found.status,
        "State:": found.current_state,
        "Action:": found.current_action,
        "Events:": ", ".join(found.available_events) or None,
        "Version:": found.definition_version,
        "Hash:": found.definition_hash,
        "Key:": found.idempotency_key,
        "Error:": found.error_message,
    }
    show_lines(lines, 9)
    if found.state:
        say("Data:")
        show_document(found.state)


@machine.command()
@id_argument("machine_id")
@click.argument("event")
@json_option("--payload", "What the event carries")
@by_option
def send(app: Queuety, machine_id: int, event: str, payload: Any, by: str | None) -> None:
    """Send an event to a waiting machine. A transition with a guard needs --app."""
    try:
        app.machines.send(machine_id, event, payload, by=by)
    except QueuetyError:
        raise
    except Exception as error:
        raise click.ClickException(f"A guard raised {type(error).__name__}: {error}") from None
    success(f"Machine #{machine_id} is now in '{_require(app, machine_id).current_state}'.")


@machine.command()
@id_argument("machine_id")
@limit_option(100)
@click.option("--offset", metavar="N", type=NATURAL, default=0, help="Skip this many.")
@list_format_option
def timeline(app: Queuety, machine_id: int, limit: int, offset: int, form: str) -> None:
    """List what has happened to a machine, oldest first."""
    _require(app, machine_id)
    rows = [
        (row.id, row.state_name, row.event, row.event_name, row.handler, row.error_message, row.created_at, row.by)
        for row in app.machines.timeline(machine_id, limit=limit, offset=offset)
    ]
    show_rows(("ID", "State", "Event", "EventName", "Handler", "Error", "Created_at", "By"), rows, form, absent="-")


@machine.command()
@id_argument("machine_id")
@by_option
def retry(app: Queuety, machine_id: int, by: str | None) -> None:
    """Run the action that failed a machine again."""
    app.machines.retry(machine_id, by=by)
    success(f"Machine #{machine_id} will be retried.")


@machine.command()
@id_argument("machine_id")
@by_option
def cancel(app: Queuety, machine_id: int, by: str | None) -> None:
    """End a machine in the state that it is in."""
    app.machines.cancel(machine_id, by=by)
    success(f"Machine #{machine_id} cancelled.")


def _require(app: Queuety, machine_id: int) -> MachineRun:
    if (found := app.machines.status(machine_id)) is None:
        raise NotFound(f"There is no machine {machine_id}. `queuety machine list` shows those that exist.")
    return found
