"""A worker's log and metrics: the options of `work` for them, and where each goes."""

import logging
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import click

from queuety import Queuety
from queuety.telemetry import JsonFormatter
from queuety.values.errors import require_extra
from queuety.values.passwords import without_passwords
from queuety.worker.recorder import Listener

from .errors import ERROR_FORMATTER
from .output import say, success, warn
from .text import harmless

metrics_port = click.option(
    "--metrics-port", metavar="PORT", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port."
)
metrics_host = click.option(
    "--metrics-host", metavar="ADDRESS", default="127.0.0.1", help="Where they listen. By default 127.0.0.1."
)
log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="QUEUETY_LOG_FORMAT",
    help="With json, each line is one object.",
)


class LineFormatter(logging.Formatter):
    """One line for each record, with any traceback indented under it."""

    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(record.created))
        line = f"{moment} {record.levelname:<7} {harmless(record.getMessage())}"
        if record.exc_info:
            line += "\n" + textwrap.indent(harmless(self.formatException(record.exc_info), keep="\n"), "    ")
        return without_passwords(line)


class _StandardError(logging.Handler):
    """Looks the stream up each time, since a progress bar replaces it while it is drawn."""

    def filter(self, record: logging.LogRecord) -> bool:
        """Leave a record to the app's own handlers, if it reaches any."""
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger:
            if any(each is not self and not isinstance(each, logging.NullHandler) for each in logger.handlers):
                return False
            logger = logger.parent
        return True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
        except OSError:
            pass  # A worker goes on when nobody reads its log any more.
        except Exception:
            self.handleError(record)


class _NeverDisabled(logging.Logger):
    """By default `dictConfig` and `fileConfig` disable every logger that exists, and a job may call them too."""

    disabled = property(lambda _: False, lambda *_: None)


def start_logging(level: int) -> None:
    """Log until the command ends. An app that has set up logging for itself keeps its own handlers."""
    ctx, root, ours = click.get_current_context(), logging.getLogger(), logging.getLogger("queuety")
    if type(ours) is logging.Logger:
        ours.__class__ = _NeverDisabled
        ctx.call_on_close(lambda: setattr(ours, "__class__", logging.Logger))
    ours.disabled = False
    if ours.level == logging.NOTSET:
        ours.setLevel(level)
        ctx.call_on_close(lambda: ours.setLevel(logging.NOTSET))
    if not ours.hasHandlers():
        handler = _StandardError()
        handler.setFormatter(LineFormatter())
        root.addHandler(handler)
        ctx.call_on_close(lambda: root.removeHandler(handler))
        if root.level == logging.WARNING and level <= logging.INFO:
            root.setLevel(logging.INFO)
            ctx.call_on_close(lambda: root.setLevel(logging.WARNING))


class LoggingCommand(click.Command):
    """Applies `--log-format` before parsing, so that a bad flag or a broken app is reported in that format too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        probe = log_format(click.Command(None, add_help_option=False))
        given = probe.make_context(None, list(args), resilient_parsing=True, ignore_unknown_options=True)
        if given.params.get("log_format") == "json" and not ctx.resilient_parsing:
            ctx.meta[ERROR_FORMATTER] = JsonFormatter()
            ctx.find_root().with_resource(_early_lines_as_json())
        return super().parse_args(ctx, args)


@contextmanager
def _early_lines_as_json() -> Iterator[None]:
    """This adds no handler, since the app's `logging.basicConfig` would then do nothing."""

    def log_warning(message: Warning | str, category: type[Warning], filename: str, line: int, *_: object) -> None:
        logging.getLogger("py.warnings").warning("%s", warnings.formatwarning(message, category, filename, line))

    assert logging.lastResort is not None
    logging.lastResort.setFormatter(JsonFormatter())
    previous, warnings.showwarning = warnings.showwarning, log_warning  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = previous
        logging.lastResort.setFormatter(None)


class Printer(NamedTuple):
    """Prints a worker's own messages: as plain text, or through the log so that they are JSON too."""

    say: Callable[[str], object] = say
    warn: Callable[[str], object] = warn
    success: Callable[[str], object] = success


def start_worker_log(level: int, form: str) -> Printer:
    start_logging(level)
    if form != "json":
        return Printer()
    log = logging.getLogger("queuety")
    # Also on the handlers that the app has set up for itself, since the flag outranks the code.
    for handler in (*logging.getLogger().handlers, *log.handlers):
        click.get_current_context().call_on_close(partial(handler.setFormatter, handler.formatter))
        handler.setFormatter(JsonFormatter())
    return Printer(log.info, log.warning, log.info)


def start_metrics(app: Queuety, host: str, port: int | None) -> Listener | None:
    """Serve metrics until the command ends, and return the `on_result` that feeds them."""
    if port is None:
        return None
    require_extra("telemetry", "prometheus_client")
    from queuety.telemetry.exporter import serving

    return click.get_current_context().with_resource(serving(app, host, port))
