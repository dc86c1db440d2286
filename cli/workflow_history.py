"""The commands under `queuety workflow` that read what a run has left behind."""

from pathlib import Path
from typing import Any

import click

from queuety import Artifact, NotFound, Queuety, WorkflowAction

from .loading import AppCommand
from .output import say, show_document, show_record, show_rows, success, to_json
from .params import NATURAL, POSITIVE, format_option, id_argument, limit_option, list_format_option
from .workflow_status import require_run


@click.command(cls=AppCommand)
@id_argument("workflow_id")
@limit_option(100)
@click.option("--offset", metavar="N", type=NATURAL, default=0, help="Skip this many.")
@list_format_option
def timeline(app: Queuety, workflow_id: int, limit: int, offset: int, form: str) -> None:
    """List a run's events, oldest first, and who answered or steered it."""
    require_run(app, workflow_id)
    events = app.workflows.timeline(workflow_id, limit=limit, offset=offset)
    after: dict[int, list[WorkflowAction]] = {}
    for action in app.workflows.actions(workflow_id):
        after.setdefault(action.after_event, []).append(action)
    first = [] if offset else after.get(0, [])
    rows = _action_rows(first) if form == "table" else []
    for each in events:
        row = each.id, each.step_index, each.event, each.handler, each.duration_ms, each.error_message, each.created_at
        if form == "table":
            rows += [(*row, None), *_action_rows(after.get(each.id, []))]
        else:  # A program gets one row for each event, since --offset counts those.
            rows.append((*row, (first if each is events[0] else []) + after.get(each.id, [])))
    last = "By" if form == "table" else "Actions"
    show_rows(("ID", "Step", "Event", "Handler", "Duration_ms", "Error", "Created_at", last), rows, form, absent="-")


def _action_rows(actions: list[WorkflowAction]) -> list[tuple[Any, ...]]:
    return [
        (None, each.step_index, each.action, each.subject, None, None, each.created_at, each.by) for each in actions
    ]


@click.command("state-at", cls=AppCommand)
@id_argument("workflow_id")
@click.argument("step", type=NATURAL)
@format_option
def state_at(app: Queuety, workflow_id: int, step: int, form: str) -> None:
    """Show the state as a step left it. Steps count from 0."""
    if (state := app.workflows.state_at(workflow_id, step)) is None:
        require_run(app, workflow_id)
        raise NotFound(f"Workflow #{workflow_id} has no state on record for step {step}. Has that step completed?")
    if form == "table":
        say(f"State of workflow #{workflow_id} after step {step}:")
        show_document(state)
    else:
        show_record(state, form)


@click.command(cls=AppCommand)
@id_argument("workflow_id")
@click.option("--with-content", is_flag=True, help="Show each one's content too.")
@click.option("--limit", metavar="N", type=POSITIVE, help="Most rows.")
@list_format_option
def artifacts(app: Queuety, workflow_id: int, with_content: bool, limit: int | None, form: str) -> None:
    """List a run's artifacts."""
    require_run(app, workflow_id)
    found = app.workflows.artifacts(workflow_id, include_content=with_content)[:limit]
    if form == "json":
        show_document([_record(each, with_content) for each in found])
        return
    shown = slice(None if with_content else -1)
    rows = [[each.key, each.kind, each.step_index, each.updated_at, each.content][shown] for each in found]
    show_rows(("Key", "Kind", "Step", "UpdatedAt", "Content")[shown], rows, form, absent="-")


@click.command(cls=AppCommand)
@id_argument("workflow_id")
@click.argument("key")
@format_option
def artifact(app: Queuety, workflow_id: int, key: str, form: str) -> None:
    """Show one artifact with its content."""
    if (found := app.workflows.artifact(workflow_id, key)) is None:
        keys = ", ".join(require_run(app, workflow_id).artifact_keys[:20]) or "none"
        raise NotFound(f"Workflow #{workflow_id} has no artifact {key!r}. It has {keys}.")
    show_record(_record(found, with_content=True), "json" if form == "table" else form)


def _record(found: Artifact, with_content: bool) -> dict[str, Any]:
    return {name: value for name, value in vars(found).items() if with_content or name != "content"}


@click.command(cls=AppCommand)
@id_argument("workflow_id")
@click.option("--output", metavar="FILE", type=click.Path(path_type=Path, readable=False), help="Write it here.")
@click.option("--format", "form", type=click.Choice(["json"]), expose_value=False, hidden=True)
def export(app: Queuety, workflow_id: int, output: Path | None) -> None:
    """Print a run with its whole history as JSON, which either language can replay."""
    exported = app.workflows.export(workflow_id)
    if output is None or output.name == "-":
        show_document(exported)
        return
    try:
        output.write_text(to_json(exported, indent=True) + "\n", encoding="ascii")
    except OSError as error:
        raise click.ClickException(f"Cannot write {output}: {error.strerror}.") from None
    success(f"Workflow #{workflow_id} exported to {output}.")


COMMANDS = (timeline, state_at, artifacts, artifact, export)
