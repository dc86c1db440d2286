"""Commands that run jobs."""

import itertools
import logging
import threading
from collections.abc import Callable
from typing import Any

import click

from queuety import InvalidArgument, Queuety
from queuety.worker.signals import on_stop_signals

from . import monitoring, reloading
from .loading import AppCommand, app_name, load_app, source_folders
from .output import progress_bar, success
from .params import NATURAL, POSITIVE, format_option
from .text import count

_queue = click.option(
    "--queue", metavar="A,B", help="Queues, in order of preference. By default those of the handlers, then default."
)
_threads = click.option(
    "--threads", metavar="N", type=POSITIVE, default=1, help="Run this many jobs at once, for handlers that wait."
)
_concurrency = click.option(
    "--concurrency", metavar="N", type=POSITIVE, help="Run this many async handlers at once, on one event loop."
)
_batch = click.option("--batch", metavar="N", type=POSITIVE, help="Claim at most this many jobs at a time.")
_all_sites = click.option("--all-sites", is_flag=True, help="Serve every site of a WordPress network.")


@click.command(cls=monitoring.LoggingCommand)
@_queue
@click.option("--once", is_flag=True, help="Run at most one job, without waiting for one.")
@_threads
@_concurrency
@_batch
@click.option("--workers", metavar="N", type=NATURAL, help="Run a pool of this many processes.")
@click.option("--min-workers", metavar="N", type=POSITIVE, help="The least that an adaptive pool keeps. By default 1.")
@click.option("--max-workers", metavar="N", type=NATURAL, help="Run a pool that grows to this with the backlog.")
@click.option("--reload", is_flag=True, help="For development: restart when a source file changes.")
@_all_sites
@click.option("--quiet", is_flag=True, help="Log failures only.")
@monitoring.log_format
@monitoring.metrics_port
@monitoring.metrics_host
def work(
    queue: str | None,
    once: bool,
    workers: int | None,
    min_workers: int | None,
    max_workers: int | None,
    reload: bool,
    all_sites: bool,
    quiet: bool,
    log_format: str,
    metrics_port: int | None,
    metrics_host: str,
    **options: Any,
) -> None:
    """Run jobs until stopped.

    SIGTERM or Ctrl-C lets running jobs finish. A second one hands them back at once.
    """
    level, sizes = logging.WARNING if quiet else logging.INFO, _pool_sizes(workers, min_workers, max_workers, once)
    if sizes and all_sites:
        raise click.UsageError(
            "--all-sites takes no number of workers. Start the command several times, or use --threads."
        )
    if reload and not reloading.follow_supervisor():
        stopping = threading.Event()
        with on_stop_signals(stopping.set):
            reloading.supervise(source_folders(), monitoring.start_worker_log(level, log_format), stopping)
        return
    app = load_app()
    printer = monitoring.start_worker_log(level, log_format)
    options["on_result"] = monitoring.start_metrics(app, metrics_host, metrics_port)
    try:
        worker = (app.wordpress if all_sites else app).worker(queue, **options)
        pool = app.pool(queue, **options, **sizes) if sizes else None
    except InvalidArgument as error:
        raise click.UsageError(str(error)) from None
    _warn(app, printer, all_sites)
    # A worker heeds signals only while it runs. This covers the time from the first line that we print to the last.
    with on_stop_signals((pool or worker).stop):
        printer.say(f"Working on {', '.join(worker.queues)} in {app.configuration.address}.")
        if pool:
            pool.run()
            printer.success("Pool stopped.")
        else:
            attempts = worker.run_once() if once else worker.run()
            printer.success(f"Worker stopped after {count(attempts, 'attempt')}.")


def _pool_sizes(workers: int | None, least: int | None, most: int | None, once: bool) -> dict[str, Any]:
    """Empty for a lone worker. As in the plugin, --workers=1 and --max-workers=0 ask for no pool."""
    given = {"workers": workers != 1 and workers, "min_workers": least, "max_workers": most}
    sizes = {name: size for name, size in given.items() if size}
    if sizes and once:
        raise click.UsageError("--once runs one job in this process, so it takes no number of workers.")
    return sizes


@click.command(cls=AppCommand)
@_queue
@_threads
@_concurrency
@_batch
@_all_sites
@format_option
def flush(app: Queuety, queue: str | None, all_sites: bool, form: str, **options: Any) -> None:
    """Run jobs until none is due, new ones included. It does not wait for delays."""
    monitoring.start_logging(logging.WARNING)
    done = itertools.count(1)
    advance: Callable[[int], object]
    make_worker = app.wordpress.worker if all_sites else app.worker
    worker = make_worker(queue, **options, on_result=lambda _: advance(next(done)))
    _warn(app, monitoring.Printer(), all_sites)
    with progress_bar("Flushing", lambda: sum(app.jobs.stats(name).pending for name in worker.queues)) as advance:
        attempts = worker.flush()
    if worker.was_stopped:
        raise KeyboardInterrupt(f"Stopped after {count(attempts, 'job')}. More may be due.")
    success(f"Flushed {count(attempts, 'job')}.", form, attempts=attempts)


def _warn(app: Queuety, printer: monitoring.Printer, all_sites: bool) -> None:
    if not app_name():
        printer.warn("With no --app there are no handlers, so only steps that need none can run.")
    for check in [] if all_sites else app.doctor.warnings():  # The first site need not have the plugin.
        printer.warn(f"{check.message} {check.fix}")
