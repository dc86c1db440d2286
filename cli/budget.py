"""`queuety budget`."""

from collections.abc import Iterable
from typing import Any

import click

from queuety import Budget, Queuety
from queuety.runtime.budgets import not_found

from .loading import AppGroup
from .output import show_lines, show_record, show_rows, success, warn
from .params import format_option, list_format_option, read_amounts
from .spend import described


@click.group(cls=AppGroup)
def budget() -> None:
    """Manage the named budgets that runs and jobs are charged to."""


@budget.command("set")
@click.argument("name")
@click.argument("limits", metavar="UNIT=AMOUNT...", nargs=-1, required=True, callback=read_amounts)
@click.option("--per", type=click.Choice(["day", "month", "never"]), help="When it renews, in UTC.")
def set_budget(app: Queuety, name: str, limits: dict[str, Any], per: Any) -> None:
    """Create a budget, or change its limits, as in `set tenant:42 usd=100 --per month`.

    What it has spent stays, and so do its period and its other limits.
    """
    if "per" in limits:
        raise click.BadParameter("Give the period as --per.", param_hint="UNIT=AMOUNT")
    if known := app.budgets.get(name):
        kept = {unit: each.limit for unit, each in known.spend.items() if each.limit is not None}
        for unit in limits.keys() - known.spend.keys():
            warn(f"The budget had no unit {unit}. That is added, beside {', '.join(kept)}.")
        limits, per = kept | limits, per or known.per
    app.budgets.set(name, per=None if per == "never" else per, **limits)
    success(f"The budget '{name}' is set.")


@budget.command("list")
@list_format_option
def list_budgets(app: Queuety, form: str) -> None:
    """List the budgets, with a row for each unit."""
    _show_table(app.budgets.list(), form)


@budget.command()
@click.argument("name")
@format_option
def show(app: Queuety, name: str, form: str) -> None:
    """Show what a budget has spent in this period, and how many jobs wait for it."""
    if (found := app.budgets.get(name)) is None:
        raise not_found(name)
    if form == "csv":
        _show_table([found], form)
    elif form == "table":
        show_lines({"Budget:": found.name, "Per:": found.per, "Renews:": found.renews_at, "Waiting:": found.waiting}, 9)
        for unit, each in found.spend.items():
            show_lines({"Spend:": described(unit, each)}, 9)
    else:
        show_record(found, form)


@budget.command()
@click.argument("name")
def remove(app: Queuety, name: str) -> None:
    """Remove a budget. Work that is already charged to it goes on with no limit."""
    if not app.budgets.remove(name):
        raise not_found(name)
    success(f"The budget '{name}' is removed.")


def _show_table(budgets: Iterable[Budget], form: str) -> None:
    rows = [
        (each.name, unit, *figures, each.per, each.renews_at, each.waiting)
        for each in budgets
        for unit, figures in each.spend.items()
    ]
    show_rows(("name", "unit", "limit", "spent", "reserved", "is_exhausted", "per", "renews_at", "waiting"), rows, form)
