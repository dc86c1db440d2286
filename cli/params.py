"""Arguments and options that several commands take."""

import getpass
from collections.abc import Callable
from typing import Any, TypeVar

import click

from queuety.values.errors import InvalidArgument
from queuety.values.textfile import parse_json

F = TypeVar("F", bound=Callable[..., Any])

ID = click.IntRange(0, 2**63 - 1)
ID.name = "id"
POSITIVE = click.IntRange(min=1)
NATURAL = click.IntRange(min=0)

format_option = click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv", "yaml"]), default="table", help="By default table."
)
"""Gives a command the argument `form`."""

list_format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "yaml", "count"]),
    default="table",
    help="By default table. count prints the number of rows.",
)
"""The same for a command that prints nothing but rows."""


def id_argument(name: str) -> Callable[[F], F]:
    return click.argument(name, metavar="ID", type=ID)


def _read_json(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        source: str | bytes = text
        if text.startswith("@"):
            with click.open_file(text[1:], "rb") as file:
                source = file.read()
        value = parse_json(source, f"file {text[1:]}" if text.startswith("@") else "value")
    except OSError as error:
        raise click.BadParameter(f"Cannot read {text[1:]}: {error.strerror}.") from None
    except InvalidArgument as error:
        raise click.BadParameter(str(error)) from None
    if not isinstance(value, (dict, list)):
        raise click.BadParameter("""It must be a JSON object, such as '{"id": 7}'.""")
    return value


def json_option(flag: str, what: str) -> Callable[[F], F]:
    """An option that takes a JSON object or list: as text, from `@FILE`, or from standard input as `@-`."""
    return click.option(flag, metavar="JSON", callback=_read_json, help=f"{what}, or @FILE to read it from.")


def read_amounts(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str] | None:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"Write each as UNIT=AMOUNT, as in usd=2.50, not {pair[:40]!r}.")
    return {unit.strip(): amount for unit, _, amount in (pair.partition("=") for pair in pairs)} or None


def max_spend_option(what: str) -> Callable[[F], F]:
    return click.option("--max-spend", metavar="UNIT=AMOUNT", multiple=True, callback=read_amounts, help=what)


def limit_option(default: int = 50) -> Callable[[F], F]:
    return click.option("--limit", metavar="N", type=POSITIVE, default=default, show_default=True, help="Most rows.")


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


by_option = click.option("--by", metavar="NAME", default=_login_name, help="Who does it. By default your login name.")
