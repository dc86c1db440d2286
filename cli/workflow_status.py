"""`queuety workflow status`."""

import sys
import time
from collections.abc import Iterator
from datetime import timedelta

import click

from queuety import Gate, NotFound, Queuety, WorkflowRun, WorkflowStatus
from queuety.values.clock import span
from queuety.values.fields import expected

from . import spend
from .loading import AppCommand
from .output import labelled, show_record, to_json
from .params import format_option, id_argument
from .text import harmless

_WATCH_SECONDS = 0.25


def require_run(app: Queuety, workflow_id: int) -> WorkflowRun:
    if (run := app.workflow_status(workflow_id)) is None:
        raise NotFound(f"There is no workflow {workflow_id}. `queuety workflow list` shows those that exist.")
    return run


@click.command(cls=AppCommand)
@id_argument("workflow_id")
@click.option("--watch", is_flag=True, help="Follow the run until it ends. Exits with 1 unless it completes.")
@format_option
def status(app: Queuety, workflow_id: int, watch: bool, form: str) -> None:
    """Show where a run is, and why."""
    run = require_run(app, workflow_id)
    if watch and not run.status.finished:
        (_redraw if sys.stderr.isatty() else _print_changes)(_follow(app, workflow_id))
        run = require_run(app, workflow_id)
    if form == "table":
        state = ["State:", to_json(run.state, indent=True)] if run.state else []
        click.echo("\n".join([*summary(run), *spend.lines(run), *state, *_card(run.gate), *outlook(run)]))
    else:
        show_record(run, form)
    if watch and run.status is not WorkflowStatus.COMPLETED:
        raise click.ClickException(f"Workflow #{workflow_id} has ended as {run.status}.")


def summary(run: WorkflowRun) -> list[str]:
    """The plugin's lines, up to the state."""
    lines = {
        "Workflow:": f"{run.name} (#{run.workflow_id})",
        "Status:": run.status,
        "Step:": f"{run.current_step}/{run.total_steps}",
        "StepName:": run.current_step_name,
        "Version:": run.definition_version,
        "Hash:": run.definition_hash,
        "Key:": run.idempotency_key,
        "Waiting:": run.wait_type and f"{run.wait_type} => {', '.join(run.waiting_for or ())}",
        "WaitMode:": run.wait_mode,
        "WaitInfo:": run.wait_details or None,
        "Budget:": run.budget,
        "Exceeded:": run.exceeded,
        "Artifacts:": run.artifact_count,
        "ArtifactKeys:": ", ".join(run.artifact_keys) or None,
    }
    return labelled(lines, 9)


def outlook(run: WorkflowRun) -> list[str]:
    lines = {"Progress:": _progress(run), "Deadline:": run.deadline_at, "Error:": run.error, "Why:": run.explanation}
    return [*labelled(lines, 9), *(line for each in run.warnings for line in labelled({"Warning:": each}, 9))]


def _card(gate: Gate | None) -> list[str]:
    if gate is None:
        return []
    asks = (f"{field.name} ({expected(field)}{'' if field.required else ', optional'})" for field in gate.fields)
    lines = {
        "Gate:": gate.id,
        "Title:": gate.title,
        "Place:": gate_place(gate),
        "TimeLeft:": time_left(gate),
        "Fields:": "; ".join(asks) or None,
    }
    return labelled(lines, 9) + (["Show:", to_json(gate.show, indent=True)] if gate.show else [])


def gate_place(gate: Gate) -> str | None:
    again = f", round {gate.round}" if (gate.round or 1) > 1 else ""
    return f"{gate.number} of {gate.total}{again}" if gate.total else f"gate {gate.number}" if gate.number else None


def time_left(gate: Gate) -> str | None:
    if gate.seconds_left is None:
        return None
    return span(timedelta(seconds=gate.seconds_left)) if gate.seconds_left else "expired"


def _progress(run: WorkflowRun) -> str | None:
    if run.progress is None:
        return None
    succeeded, failed, total = run.progress
    return f"{succeeded}/{total} done" + (f", {failed} failed" if failed else "")


def _follow(app: Queuety, workflow_id: int) -> Iterator[WorkflowRun]:
    while not (run := require_run(app, workflow_id)).status.finished:
        yield run
        time.sleep(_WATCH_SECONDS)


def _headline(run: WorkflowRun) -> str:
    step = f"step {run.current_step}/{run.total_steps}"
    name = None if run.current_step_name == str(run.current_step) else run.current_step_name
    return harmless(", ".join(filter(None, [run.status, step, name, _progress(run)])))


def _print_changes(runs: Iterator[WorkflowRun]) -> None:
    """A line for each change, for a log file."""
    last = None
    for run in runs:
        if (line := _headline(run)) != last:
            click.echo(f"#{run.workflow_id} {line}. {harmless(run.explanation or '')}".rstrip(), err=True)
        last = line


def _redraw(runs: Iterator[WorkflowRun]) -> None:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:
        for run in runs:
            succeeded, failed, total = run.progress or (run.current_step, 0, run.total_steps)
            title = Text(f"{harmless(run.name)} (#{run.workflow_id}): {_headline(run)}", "bold")
            bar = ProgressBar(total, succeeded + failed, width=40)
            live.update(Group(title, bar, Text(f"\n{harmless(run.explanation or '')}")), refresh=True)
