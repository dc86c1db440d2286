"""Commands that set Queuety up and check it."""

import shutil
import sys
import textwrap

import click

from queuety import Queuety

from .loading import AppCommand
from .output import plain, show_fields, show_record, success
from .params import format_option
from .text import count, harmless

_COLOURS = {"ok": "green", "fixed": "green", "warning": "yellow", "error": "red"}


@click.command(cls=AppCommand)
@click.option("--sql", is_flag=True, help="Print the statements for MySQL and MariaDB instead, without connecting.")
def install(app: Queuety, sql: bool) -> None:
    """Create the tables that are missing. Safe to repeat."""
    if sql:
        click.echo(app.configuration.schema(), nl=False)
        return
    created, address = app.install(), app.configuration.address
    success(f"Created {count(len(created), 'table')} in {address}." if created else f"{address} has every table.")


@click.command(cls=AppCommand)
@format_option
def config(app: Queuety, form: str) -> None:
    """Show the settings that flags, the app, the environment and wp-config.php come to. It does not connect."""
    chosen = app.configuration
    address, site = chosen.address, chosen.site
    host, port = address.hosts[0] if address.hosts else (None, None)
    # A site's own socket is shown, not the default one that happens to exist on this host.
    socket = site.socket if site and chosen.is_sites_database else address.options.get("unix_socket")
    record = {
        "url": str(address),
        "engine": address.scheme,
        "database": address.database,
        "user": address.user,
        "host": host,
        "port": port,
        "socket": socket,
        "tls": {name: value for name, value in address.options.items() if name.startswith("ssl")},
        "wp_config": site and site.path,
        "unread": site.unread if site else (),
        "prefix": chosen.prefix,
        **plain(chosen.settings),
        "signs_webhooks": bool(chosen.settings.webhook_secret),
    }
    if form == "table":
        record = {name: value for name, value in record.items() if value not in ((), {})}
        show_record(record | {f"tables.{base}": name for base, name in chosen.tables.items()}, form)
    else:
        show_record(record | {"tables": chosen.tables}, form)


@click.command(cls=AppCommand)
@click.option("--fix", is_flag=True, help="Create missing tables, and mend stranded runs.")
@format_option
def doctor(app: Queuety, fix: bool, form: str) -> None:
    """Check the server, the tables and the work in them, and say how to mend what is wrong.

    Exits with 1 if there is an error. Warnings leave it at 0.
    """
    checks = app.doctor.run(fix=fix)
    if form != "table":
        show_fields(("check", "result", "message", "fix"), checks, form)
    else:
        for each in checks:
            result = click.style(f"{each.result:<8}", fg=_COLOURS[each.result])
            click.echo(f"{result}{each.check:<10}{_wrapped(each.message)}")
            if each.fix:
                click.echo(f"{'':<18}{_wrapped(f'Fix: {each.fix}')}")
    if errors := sum(each.result == "error" for each in checks):
        raise click.ClickException(f"Found {count(errors, 'error')}.")


def _wrapped(text: str) -> str:
    width = max(shutil.get_terminal_size().columns - 18, 40) if sys.stdout.isatty() else sys.maxsize
    return f"\n{'':<18}".join(textwrap.wrap(harmless(text), width, break_on_hyphens=False))
