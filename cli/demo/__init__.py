"""`queuety demo`: runs the pipeline through a worker, and tells what happens."""

import secrets
import shlex
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

import queuety
from queuety import BudgetExceeded, JobReport, Queuety, WorkflowRun, WorkflowStatus

from ..loading import AppCommand, location_flags
from ..text import count, harmless
from ..workflow_status import require_run
from . import pipeline, texts

_BAR_WIDTH = 16
_NAME_WIDTH = 30
_TIMEOUT_SECONDS = 60


@click.command(cls=AppCommand)
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def demo(app: Queuety, folder: Path | None) -> None:
    """Run a real workflow over the text files in FOLDER, by default Queuety's own source.

    It uses the configured database, on a queue of its own, and creates the tables if they are missing.
    """
    folder = (folder or Path(queuety.__file__).parent).resolve()
    if next(texts.find(folder), None) is None:
        raise click.ClickException(f"{folder} has no text files to read. Give another folder, or none.")
    # An app of its own, so that none of the user's middleware or hooks runs.
    chosen = app.configuration
    with closing(Queuety(chosen.database, prefix=chosen.prefix, settings=chosen.settings)) as own_app:
        _run_demo(own_app, folder)


def _run_demo(app: Queuety, folder: Path) -> None:
    began = time.monotonic()
    app.install()
    _heading(f"A workflow on {app.configuration.address}")
    _note(f"plan > analyse each file > wait for approval > report, over {folder}")

    key = f"demo:{secrets.token_hex(4)}"
    workflow, state = pipeline.build(app).idempotency_key(key), {"folder": texts.to_name(folder)}
    _heading("1. Dispatch it twice with one key")
    run_id = workflow.dispatch(state)
    _note(f"{key} starts run #{run_id}.")
    _note(f"{key} again returns run #{workflow.dispatch(state)}, so a double click costs nothing.")

    _heading(f"2. A worker claims its jobs, under a cap of ${pipeline.CAP}")
    _note(f"As if a model read it, each file reserves ${pipeline.HIGHEST_PRICE} and then costs ${pipeline.PRICE}.")
    run = _work(app, run_id, until=WorkflowStatus.WAITING_FOR_SIGNAL)
    if _is_asking(run):
        _note(f"${run.spend['usd'].spent} is spent, and the next file might not fit. So it does not start.")
        _note(f"The run asks for more, and gets a cap of ${pipeline.HIGHER_CAP}. No file is read twice.")
        app.workflows.retry(run_id, max_spend={"usd": pipeline.HIGHER_CAP}, by="queuety demo")
        run = _work(app, run_id, until=WorkflowStatus.WAITING_FOR_SIGNAL)
    _note(f"Run #{run_id} is {run.status}. It is only rows now, and could wait for weeks.")

    _heading("3. A limit on the state refuses an oversized approval")
    try:
        app.signal(run_id, "approval", {"comment": "x" * pipeline.MAX_STATE_BYTES})
    except BudgetExceeded as error:
        _note(f"The state would be {error.value:,} bytes, and {error.budget} is {error.limit:,}.")
        _note(f"Nothing was stored. Run #{run_id} is still {require_run(app, run_id).status}.")

    _heading("4. A small one lets it finish")
    app.signal(run_id, "approval", {"by": "queuety demo"})
    run = _work(app, run_id, until=WorkflowStatus.COMPLETED)
    _show_report(run)

    used, usd = run.budget or {}, run.spend["usd"]
    _heading(f"Run #{run_id} {run.status} in {time.monotonic() - began:.1f} s")
    _note(
        f"It used ${usd.spent} of ${usd.limit} and {used['transitions']} of {used['max_transitions']} transitions. "
        "It stays in the database:"
    )
    # `make demo` runs it from a virtual environment that is not on the PATH.
    program = sys.argv[0] if Path(sys.argv[0]).name == "queuety" and not shutil.which("queuety") else "queuety"
    for command in ("status", "timeline"):
        _note(shlex.join([program, "workflow", command, str(run_id), *location_flags()]), fg="cyan")


def _work(app: Queuety, run_id: int, *, until: WorkflowStatus) -> WorkflowRun:
    def show(job: JobReport) -> None:
        if job.workflow_id == run_id:
            handler = job.handler.removeprefix("__queuety_")
            _note(f"job #{job.job_id:<4} {handler:<16} {job.outcome} in {job.seconds * 1000:.0f} ms", dim=True)

    worker, deadline = app.worker(pipeline.QUEUE, on_result=show), time.monotonic() + _TIMEOUT_SECONDS
    while True:
        worker.flush()
        if worker.was_stopped:
            raise KeyboardInterrupt
        if (run := require_run(app, run_id)).status is until or _is_asking(run):
            return run
        if run.status.finished or time.monotonic() > deadline or app.jobs.is_paused(pipeline.QUEUE):
            raise click.ClickException(f"Run #{run_id} is {run.status}. {run.error or run.explanation}")
        time.sleep(0.05)  # Another demo's worker has one of our jobs.


def _is_asking(run: WorkflowRun) -> bool:
    return run.spending is not None and run.spending.is_asking


def _show_report(run: WorkflowRun) -> None:
    report: dict[str, Any] = run.state["report"]
    totals = {"file": len(run.state["files"]), "line": report["lines"], "word": report["words"]}
    _heading(", ".join(count(number, noun) for noun, number in totals.items()))
    most = max(1, *(each["words"] for each in report["longest"]))
    for each in report["longest"]:
        name = harmless(str(texts.to_path(each["file"])))
        name = name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"
        bar = click.style(f"{'#' * round(_BAR_WIDTH * each['words'] / most):<{_BAR_WIDTH}}", fg="green")
        click.echo(f"   {name:<{_NAME_WIDTH}} {bar} {each['words']:>7}  {harmless(each['about'])}".rstrip())


def _heading(text: str) -> None:
    click.secho(f"\n{harmless(text)}", bold=True)


def _note(text: str, **style: Any) -> None:
    click.secho(f"   {harmless(text)}", **style)
