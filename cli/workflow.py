"""`queuety workflow`: the group, and the commands that start and steer runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from queuety import InvalidState, Queuety, WorkflowStatus

from . import workflow_gates, workflow_history
from .loading import AppGroup
from .output import progress_bar, show_rows, success
from .params import (
    NATURAL,
    POSITIVE,
    by_option,
    format_option,
    id_argument,
    json_option,
    limit_option,
    list_format_option,
    max_spend_option,
)
from .text import count
from .workflow_gates import force_option
from .workflow_status import require_run, status

_BUDGETS = ("transitions", "for-each-items", "state-bytes", "cost-units", "started-workflows")


@click.group(cls=AppGroup, commands=[status, *workflow_gates.COMMANDS, *workflow_history.COMMANDS])
def workflow() -> None:
    """Start, inspect and steer workflows."""


@workflow.command()
@click.argument("definition", metavar="NAME|FILE", type=click.Path(readable=False))
@json_option("--state", "The first state")
@click.option("--key", "--idempotency-key", metavar="KEY", help="A key that was used before gives that run's id.")
@format_option
def start(app: Queuety, definition: str, state: Any, key: str | None, form: str) -> None:
    """Start a run of one of the app's templates, or of a definition in a .json or .yaml file."""
    run_id = app.workflows.start(definition, state, idempotency_key=key)
    message = f"Started workflow #{run_id}." if key is None else f"Workflow #{run_id} has the key '{key}'."
    success(message, form, id=run_id)


@workflow.command("list")
@click.option("--status", type=click.Choice([each.value for each in WorkflowStatus]))
@limit_option()
@list_format_option
def list_runs(app: Queuety, status: Any, limit: int, form: str) -> None:
    """List the newest runs."""
    rows = [
        (
            run.workflow_id,
            run.name,
            run.definition_version,
            run.definition_hash and run.definition_hash[:12],
            run.status,
            f"{run.current_step}/{run.total_steps}",
            run.current_step_name,
            run.wait_mode,
            run.wait_type and f"{run.wait_type}:{','.join(run.waiting_for or ())}",
        )
        for run in app.workflows.list(status=status, limit=limit)
    ]
    columns = ("ID", "Name", "Version", "Hash", "Status", "Step", "StepName", "WaitMode", "Waiting")
    show_rows(columns, rows, form, absent="-")


def _budget_options(command: Callable[..., None]) -> Callable[..., None]:
    for budget in reversed(_BUDGETS):
        command = click.option(f"--max-{budget}", metavar="N", type=POSITIVE, help="Raise this limit.")(command)
    return command


@workflow.command()
@id_argument("workflow_id")
@_budget_options
@max_spend_option("Raise the cap in this unit. Can be repeated.")
@by_option
def retry(app: Queuety, workflow_id: int, by: str | None, **limits: Any) -> None:
    """Run a failed run's step again. One that a budget has stopped needs that limit raised, and may be waiting."""
    app.workflows.retry(workflow_id, by=by, **limits)
    success(f"Workflow #{workflow_id} {'goes on under its new cap' if limits['max_spend'] else 'will be retried'}.")


@workflow.command()
@id_argument("workflow_id")
@by_option
def pause(app: Queuety, workflow_id: int, by: str | None) -> None:
    """Start no new step until the run is resumed."""
    if not app.workflows.pause(workflow_id, by=by):
        found = require_run(app, workflow_id).status
        if found is not WorkflowStatus.PAUSED:
            raise InvalidState(f"Workflow #{workflow_id} is {found}. Only a running one can be paused.")
    success(f"Workflow #{workflow_id} paused.")


@workflow.command()
@id_argument("workflow_id")
@by_option
def resume(app: Queuety, workflow_id: int, by: str | None) -> None:
    """Let a paused run go on."""
    app.workflows.resume(workflow_id, by=by)
    success(f"Workflow #{workflow_id} resumed.")


@workflow.command()
@id_argument("workflow_id")
@click.option("--reason", metavar="TEXT", help="Kept as the run's error.")
@force_option
@by_option
def cancel(app: Queuety, workflow_id: int, reason: str | None, force: bool, by: str | None) -> None:
    """End a run, with its compensations and its hook."""
    app.workflows.cancel(workflow_id, reason=reason, force=force, by=by)
    success(f"Workflow #{workflow_id} cancelled.")


@workflow.command()
@id_argument("workflow_id")
@click.argument("step", type=NATURAL)
@by_option
def rewind(app: Queuety, workflow_id: int, step: int, by: str | None) -> None:
    """Restore the state that STEP left, and go on from the step after it."""
    app.workflows.rewind(workflow_id, step, by=by)
    success(f"Workflow #{workflow_id} rewound to step {step}.")


@workflow.command()
@id_argument("workflow_id")
@format_option
def fork(app: Queuety, workflow_id: int, form: str) -> None:
    """Start a copy of a run from where it stands."""
    copy_id = app.workflows.fork(workflow_id)
    success(f"Forked as workflow #{copy_id}.", form, id=copy_id)


@workflow.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@format_option
def replay(app: Queuety, file: Path, form: str) -> None:
    """Import an export, from either language, as a new run."""
    run_id = app.workflows.replay(file)
    success(f"Replayed as workflow #{run_id}.", form, id=run_id)


@workflow.command()
@click.option("--older-than", metavar="DAYS", type=NATURAL, required=True)
@format_option
def purge(app: Queuety, older_than: int, form: str) -> None:
    """Delete runs that ended long ago, with their history."""
    with progress_bar("Purging") as advance:
        number = app.workflows.purge(older_than_days=older_than, on_progress=advance)
    success(f"Purged {count(number, 'workflow')}.", form, purged=number)
