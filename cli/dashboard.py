"""`queuety dashboard` and `queuety health`."""

import logging
import secrets
import socket
from contextlib import suppress
from urllib.parse import quote

import click

from queuety import Queuety
from queuety.api.overview import load, read
from queuety.values.errors import require_extra

from .loading import AppCommand
from .monitoring import start_logging
from .output import say, success, warn
from .params import format_option

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command(cls=AppCommand)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8321, show_default=True, help="0 takes a free one.")
@click.option(
    "--token", metavar="T", envvar="QUEUETY_DASHBOARD_TOKEN", show_envvar=True, help="By default a new one is made."
)
@click.option("--read-only", is_flag=True, help="Refuse every change.")
def dashboard(app: Queuety, host: str, port: int, token: str | None, read_only: bool) -> None:
    """Serve the dashboard, and print the link that opens it.

    Give it --app, so that what you cancel or send there can call your hooks and guards.
    """
    require_extra("dashboard", "uvicorn")
    import uvicorn

    from queuety.dashboard import create_app

    secret = secrets.token_urlsafe(24) if token is None else token
    site = create_app(app, token=secret, read_only=read_only)
    read(app, load.workers)
    start_logging(logging.WARNING)
    with _listen(host, port) as listener:
        if host not in _LOOPBACK:
            warn("The token travels in the clear over HTTP. Put a proxy with TLS in front.")
        name = _ANY_ADDRESS.get(host, host)
        url = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/"
        say(f"The dashboard of {app.configuration.address} is at")
        say(f"  {url}?token={quote(secret, safe='')}")
        # No access log, which would hold the token.
        server = uvicorn.Server(uvicorn.Config(site, log_config=None, access_log=False, timeout_graceful_shutdown=5))
        with suppress(KeyboardInterrupt):
            server.run([listener])


@click.command(cls=AppCommand)
@click.option("--worker", is_flag=True, help="Also require a live worker on this host.")
@format_option
def health(app: Queuety, worker: bool, form: str) -> None:
    """Exit with 0 if the database has the tables and takes writes, and with 1 if not."""
    report = load.health(app, worker=worker)
    success(f"Healthy. Live workers: {report['workers']}, on this host: {report['workers_here']}.", form, **report)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise click.ClickException(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
