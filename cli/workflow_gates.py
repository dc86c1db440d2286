"""The commands under `queuety workflow` that send signals and answer gates."""

from typing import Any

import click

from queuety import Queuety
from queuety.api import overview
from queuety.api.overview import inbox as cards
from queuety.api.overview import spend
from queuety.values import limits

from .loading import AppCommand
from .output import show_rows, success, warn
from .params import F, by_option, id_argument, json_option, limit_option, list_format_option
from .workflow_status import gate_place, time_left

force_option = click.option(
    "--force", is_flag=True, help="Go ahead although this process lacks one of the run's hooks."
)
_data = json_option("--data", "What the signal carries")
_gate = click.option("--gate", metavar="ID", help="Refuse unless the run is still at this gate, as `status` shows it.")
_signal = click.option("--signal", "signal_name", metavar="NAME", help="Send this signal, in place of the gate's own.")


def _answering(command: F) -> F:
    return id_argument("workflow_id")(_data(_gate(by_option(_signal(command)))))


@click.command(cls=AppCommand)
@limit_option()
@list_format_option
def inbox(app: Queuety, limit: int, form: str) -> None:
    """List the runs that wait for a person: those that ask for a higher cap, then those at a gate, newest first."""
    rows: list[tuple[Any, ...]] = [
        (each.run_id, each.run_name, None, "budget", "Raise the cap", None, None, each.spend)
        for each in overview.read(app, spend.questions, limit)
    ]
    before: int | None = limits.ID
    while before and len(rows) < limit:
        page = overview.read(app, cards.cards, before, limit - len(rows))
        before = page.next
        rows += [
            (each.run_id, each.run_name, each.id, each.kind, each.title, gate_place(each), time_left(each), each.show)
            for each in page.items
        ]
    show_rows(("ID", "Name", "Gate", "Kind", "Title", "Place", "TimeLeft", "Show"), rows, form, absent="-")
    if len(rows) == limit and (total := overview.read(app, cards.total)) > limit:
        warn(f"These are {limit} of {total}. Raise --limit to see more.")


@click.command(cls=AppCommand)
@id_argument("workflow_id")
@click.argument("name")
@_data
@by_option
def signal(app: Queuety, workflow_id: int, name: str, data: Any, by: str | None) -> None:
    """Send a signal. One that comes early is kept until a step waits for it."""
    app.signal(workflow_id, name, data, by=by)
    _sent(workflow_id, name)


@click.command(cls=AppCommand)
@_answering
def approve(app: Queuety, workflow_id: int, data: Any, **options: Any) -> None:
    """Say yes at the run's current or next gate."""
    _sent(workflow_id, app.workflows.approve(workflow_id, data, **options))


@click.command(cls=AppCommand)
@_answering
@force_option
def reject(app: Queuety, workflow_id: int, data: Any, **options: Any) -> None:
    """Say no at the run's current or next gate. At a plain approval, that cancels the run."""
    _sent(workflow_id, app.workflows.reject(workflow_id, data, **options))


@click.command("input", cls=AppCommand)
@click.option("--field", "fields", metavar="NAME=VALUE", multiple=True, help="One value of the input. Repeatable.")
@_answering
def submit_input(app: Queuety, workflow_id: int, fields: tuple[str, ...], data: Any, **options: Any) -> None:
    """Give the run the input that it waits for."""
    if bad := [each for each in fields if "=" not in each]:
        raise click.BadParameter(f"{bad[0]!r} is not NAME=VALUE.", param_hint="--field")
    if fields and not isinstance(data or {}, dict):
        raise click.UsageError("With --field, --data must be an object.")
    if fields:
        data = (data or {}) | dict(each.split("=", 1) for each in fields)
    _sent(workflow_id, app.workflows.submit_input(workflow_id, data, **options))


def _sent(workflow_id: int, name: str | None) -> None:
    success(
        f"Sent '{name}' to workflow #{workflow_id}." if name else f"Workflow #{workflow_id} rejected and cancelled."
    )


COMMANDS = (inbox, signal, approve, reject, submit_input)
