"""`queuety flow`."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import Any

import click

from queuety import FlowRun, Queuety, WorkflowStatus

from . import output
from .loading import AppGroup
from .params import (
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

_VISIT_COLUMNS = ("#", "Node", "Iteration", "Status", "Route", "Attempts", "ms", "Output or error")
_CELL_WIDTH = 80


@click.group(cls=AppGroup)
def flow() -> None:
    """Check, run and inspect graph flows."""


@flow.command()
@click.argument("file", metavar="FILE|NAME")
@format_option
def validate(app: Queuety, file: str, form: str) -> None:
    """List a document's errors and warnings. With --app, check its handlers too."""
    report = app.flows.validate(file)
    problems = [("error", each) for each in report.errors] + [("warning", each) for each in report.warnings]
    if form == "table":
        for level, problem in problems:
            output.say(f"{level}: {problem}")
        if report.valid:
            output.success(f"The flow {report.name} is valid, with {count(len(report.warnings), 'warning')}.")
    elif form == "csv":
        output.show_rows(("level", "path", "message"), [(kind, p.path, p.message) for kind, p in problems], form)
    else:
        output.show_document({"valid": report.valid} | output.plain(report), form)
    if not report.valid:
        raise click.ClickException(f"{file} has {count(len(report.errors), 'error')}.")


@flow.command()
@click.argument("source", metavar="FILE|NAME")
@json_option("--input", "An object to lay over the flow's variables")
@click.option("--wait", is_flag=True, help="Work on the run here until it ends, and exit 1 unless it ends well.")
@click.option("--version", metavar="TEXT", help="A label to store with the run.")
@click.option("--idempotency-key", metavar="KEY", help="Give the earlier run if this key has been used.")
@click.option("--queue", metavar="NAME", help="The queue for the run's own jobs.")
@max_spend_option("The most that the run may spend in this unit. Can be repeated.")
@click.option("--on-exhausted", type=click.Choice(["fail", "ask"]), help="What happens at that cap. By default fail.")
@click.option("--charge-to", metavar="BUDGET", help="A named budget to charge the run to.")
@format_option
def run(app: Queuety, source: str, input: Any, wait: bool, form: str, **options: Any) -> None:
    """Start a run of a file or of a registered flow."""
    if isinstance(input, list):
        raise click.BadParameter("""It must be a JSON object, such as '{"id": 7}'.""", param_hint="--input")
    if not wait:
        run_id = app.flows.start(source, input, **options)
        output.success(f"Started run #{run_id}. A worker will pick it up.", form, id=run_id)
        return
    with redirect_stdout(sys.stdout if form == "table" else sys.stderr):  # Handlers may print.
        ended = app.flows.run(source, input, **options)
    _show(ended, form)
    if ended.outcome not in ("success", "expired"):
        raise click.ClickException(f"Run #{ended.id} ended as {_outcome(ended)}.")


@flow.command("list")
@click.option("--status", type=click.Choice([status.value for status in WorkflowStatus]))
@click.option("--name", help="Only the runs of this flow.")
@click.option("--registered", is_flag=True, help="List the app's flows instead of runs.")
@limit_option()
@list_format_option
def list_(app: Queuety, registered: bool, form: str, **filters: Any) -> None:
    """List runs, newest first."""
    if registered:
        output.show_rows(("name", "hash"), [(name, app.flows.validate(name).hash) for name in app.flows.names()], form)
        return
    columns = ("id", "name", "status", "outcome", "code", "visit_count", "cost_units", "parent_id", "started_at")
    output.show_fields(columns, app.flows.list(**filters), form)


@flow.command()
@id_argument("run_id")
@click.option("--document", is_flag=True, help="Print the document that the run started with instead.")
@format_option
def show(app: Queuety, run_id: int, document: bool, form: str) -> None:
    """Show a run's visits and notices, and why it ended."""
    if document:
        output.show_document(app.flows.document(run_id), form)
    else:
        _show(app.flows.inspect(run_id), form)


@flow.command()
@id_argument("run_id")
@click.option("--max-node-executions", metavar="N", type=POSITIVE, help="Raise this limit.")
@click.option("--max-runtime-duration-ms", metavar="N", type=POSITIVE, help="Raise this limit.")
@click.option("--max-cost-units", metavar="N", type=POSITIVE, help="Raise this limit.")
@max_spend_option("Raise the cap in this unit. Can be repeated.")
@by_option
def retry(app: Queuety, run_id: int, **options: Any) -> None:
    """Visit the node at which a run has failed again. One that a limit has stopped needs that raised."""
    app.flows.retry(run_id, **options)
    output.success(f"Run #{run_id} goes on.")


@flow.command()
@id_argument("run_id")
@click.option("--reason", metavar="TEXT", help="Why, to store with the run.")
@by_option
@format_option
def cancel(app: Queuety, run_id: int, reason: str | None, by: str | None, form: str) -> None:
    """End a run and its subflows."""
    app.flows.cancel(run_id, reason, by=by)
    output.success(f"Run #{run_id} cancelled.", form, id=run_id, outcome="cancelled")


@flow.command()
@click.argument("file", metavar="FILE|NAME")
def graph(app: Queuety, file: str) -> None:
    """Print a flow as a Mermaid flowchart."""
    for line in app.flows.graph(file).splitlines():
        output.say(line)


def _show(run: FlowRun, form: str) -> None:
    if form == "csv":
        output.show_fields(("node", "iteration", "status", "route", "attempts", "output", "error"), run.visits, form)
    elif form != "table":
        notices = [{"code": notice.code, "node": notice.node} for notice in run.notices]
        messages = [notice.message for notice in run.notices]
        output.show_document(output.plain(run) | {"notices": notices, "notice_messages": messages}, form)
    else:
        _describe(run)


def _describe(run: FlowRun) -> None:
    heading = {
        "Run:": f"#{run.id} {run.name}",
        "Status:": run.status,
        "Outcome:": _outcome(run) if run.outcome else None,
        "Started by:": run.parent_id and f"#{run.parent_id}",
        "Cost units:": run.cost_units or None,
        "Result:": None if run.result is None else output.to_json(run.result),
        "Variables:": run.variables or None,
    }
    output.show_lines(heading, max(map(len, heading)))
    if run.visits:
        output.say()
        rows = [
            (v.number, v.node, v.iteration, v.status, v.route, v.attempts, v.duration_ms, _brief(v.error or v.output))
            for v in run.visits
        ]
        output.show_rows(_VISIT_COLUMNS, rows, "table", absent="-")
    if run.notices:
        output.say()
        for notice, times in Counter(run.notices).items():
            output.say(f"Notice {notice.code} at {notice.node}{f', {times} times' * (times > 1)}: {notice.message}")
    noticed = tuple({notice.message for notice in run.notices})
    if warnings := [f"Warning: {each}" for each in run.warnings if not each.endswith(noticed)]:
        for line in ("", *warnings):
            output.say(line)
    if why := run.reason or run.explanation:
        output.say()
        output.say(why)


def _outcome(run: FlowRun) -> str:
    return f"{run.outcome} ({run.code})" if run.code else str(run.outcome)


def _brief(value: Any) -> str:
    text = output.cell(value, "-")
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."
