"""Prints lines, tables and documents. All of it passes through here, so no control character gets out."""

import csv
import dataclasses
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import click

from .text import harmless

_FORMULA_STARTS = ("=", "+", "-", "@")


def say(line: str = "") -> None:
    click.echo(harmless(line))


def success(message: str, form: str = "table", **record: Any) -> None:
    """Say that something was done. In a format for programs, print `record` instead."""
    if form == "table":
        click.echo(f"{click.style('Success:', fg='green')} {harmless(message)}")
    else:
        show_record(record, form)


def warn(message: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {harmless(message)}", err=True)


def plain(value: Any) -> Any:
    """`value` as JSON's types. Times are in UTC, written as the plugin writes them."""
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC) if value.tzinfo else value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if dataclasses.is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value) if each.repr}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return dict(zip(value, map(plain, value.values()), strict=True))
    return list(map(plain, value)) if isinstance(value, (list, tuple)) else str(value)


def to_json(value: Any, *, indent: bool = False) -> str:
    """ASCII only, in the plugin's layout."""
    return json.dumps(plain(value), indent=4 if indent else None, separators=(",", ": " if indent else ":"))


def cell(value: Any, absent: str = "") -> str:
    """`value` on one line."""
    value = plain(value)
    return absent if value is None else harmless(value) if isinstance(value, str) else to_json(value)


def show_document(value: Any, form: str = "json") -> None:
    if form == "yaml":
        from queuety.values import yaml_text

        try:
            click.echo(yaml_text.write(plain(value)), nl=False)
        except RecursionError:
            click.echo(to_json(value))  # JSON is YAML too.
    else:
        click.echo(to_json(value, indent=True))


def show_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], form: str, *, absent: str = "") -> None:
    """A table. As in WP-CLI, it has borders at a terminal and tabs in a pipe."""
    if form == "count":
        _show_count(sum(1 for _ in rows))
    elif form in ("json", "yaml"):
        show_document([dict(zip(columns, row, strict=True)) for row in rows], form)
    elif form == "csv":
        text = io.StringIO()
        lines = ([_spreadsheet_cell(value, absent) for value in row] for row in (columns, *rows))
        csv.writer(text, lineterminator="\n").writerows(lines)
        click.echo(text.getvalue(), nl=False)
    elif sys.stdout.isatty():
        _draw(columns, [[cell(value, absent) for value in row] for row in rows])
    else:
        click.echo("\n".join("\t".join(cell(value, absent) for value in row) for row in (columns, *rows)))


def show_fields(columns: Sequence[str], records: Iterable[Any], form: str) -> None:
    """A table whose columns are attributes of the records."""
    show_rows(columns, [[getattr(record, column) for column in columns] for record in records], form)


def show_record(record: Any, form: str) -> None:
    """One dataclass or mapping: an object in JSON and YAML, a row in CSV, else a line for each field."""
    fields = plain(record)
    if form == "csv":
        show_rows(list(fields), [list(fields.values())], form)
    elif form == "table":
        show_lines({f"{name}:": value for name, value in fields.items()}, max(map(len, fields), default=0) + 1)
    else:
        show_document(fields, form)


def show_lines(values: Mapping[str, Any], width: int) -> None:
    for line in labelled(values, width):
        click.echo(line)


def labelled(values: Mapping[str, Any], width: int) -> list[str]:
    """A line for each label that has a value."""
    return [f"{harmless(label):<{width}} {cell(value)}" for label, value in values.items() if value is not None]


def _show_count(rows: int) -> None:
    click.echo(rows)
    if rows == click.get_current_context().params.get("limit"):
        warn("That is as many as --limit allows, so there may be more.")


def _spreadsheet_cell(value: Any, absent: str) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    text = cell(value, absent)
    return f"'{text}" if isinstance(value, str) and text.lstrip().startswith(_FORMULA_STARTS) else text


def _draw(columns: Sequence[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def progress_bar(label: str, total: Callable[[], int] | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number done so far. `total` is an estimate, asked for only at a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    expected = total() if total else None
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=expected)
        yield lambda done: bar.update(task, completed=done, total=None if expected is None else max(done, expected))
