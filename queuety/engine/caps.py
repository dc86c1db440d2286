"""The caps above a run, and the accounts that its calls are charged to."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from ..compat import started_runs
from ..values import amounts
from ..values.amounts import Amounts
from ..values.definitions import ChildStep, StartWorkflows, Workflow
from ..values.spending import Account, AccountKind, BudgetRefusal, Caps
from . import accounts
from .run import Run

_ABOVE = "caps_above"


class Level(NamedTuple):
    """One run of a line of runs that have started each other."""

    run_id: int
    name: str
    caps: Caps
    is_outlived: bool
    """Runs below it may go on after it has ended."""

    @classmethod
    def of(cls, run: Run, caps: Caps | None = None) -> "Level":
        return cls(run.id, run.name, caps or run.workflow.caps, _starts_others(run.workflow))

    def account(self, parent: "Level | None" = None) -> Account:
        """As it is before anything has been charged to it."""
        names = accounts.run_key(self.run_id), AccountKind.RUN, self.name, self.run_id, parent and parent.run_id
        return Account(*names, self.is_outlived, self.caps.max_spend, asks=self.caps.asks)


def above(run: Run) -> list[Level]:
    """What the run has on record of the runs above it, the nearest first."""
    stored = run.state.list_note(_ABOVE)
    return [Level(each["run"], each["name"], Caps.read(each), each["is_outlived"]) for each in stored]


def is_recorded(run: Run) -> bool:
    return run.state.note(_ABOVE) is not None


def starter_id(run: Run) -> int | None:
    return run.parent_id or started_runs.starter_id(run.state)


def inherit(run: Run, starter: Run) -> None:
    """Put a new run under its starter's caps. Without any cap, nothing is stored."""
    # The caps above a run that PHP has started are found by reading, and so are those above its children.
    is_known = starter.state.note("dispatched") or is_recorded(starter) or not starter_id(starter)
    if is_known and (run.workflow.caps or starter.workflow.caps or is_recorded(starter)):
        stored = [
            {"run": level.run_id, "name": level.name, "is_outlived": level.is_outlived, **level.caps.written()}
            for level in (Level.of(starter), *above(starter))
        ]
        run.state.set_note(_ABOVE, stored)


def detach(run: Run) -> None:
    """For a run that comes from another database, where the ids above it meant other runs."""
    if starter_id(run) or is_recorded(run):
        run.state.set_note(_ABOVE, [])


def given_by(starter: Run, run: Run) -> Caps | None:
    """A child's own caps as its starter defines them. A child that PHP has started has no copy of those."""
    index = run.parent_step if run.parent_id else started_runs.starter_step(run.state)
    step = None if index is None else starter.step_at(index)
    return step.workflow.caps if isinstance(step, ChildStep) else None


def payers(levels: Sequence[Level]) -> tuple[Account, ...]:
    """The accounts of a line of runs, and the named budgets that any of them is charged to."""
    names = dict.fromkeys(name for level in levels for name in level.caps.charge_to)
    return (
        *(level.account(parent) for level, parent in zip_longest(levels, levels[1:])),
        *map(accounts.of_budget, names),
    )


def raised(run: Run, account: Account, limits: Amounts, above: Sequence[Level]) -> Account:
    """A run's account with new limits. It can get none in a unit that its running calls have not reserved for."""
    for unit, limit in limits.items():
        if unit not in account.limits:
            owner = next((level.run_id for level in above if unit in level.caps.max_spend), None)
            own = f"It has one in {', '.join(account.limits)}." if account.limits else "It was started without one."
            raise run.refusal(f"It has no cap in {unit}. {f'Raise that of workflow #{owner}.' if owner else own}")
        used = amounts.add(account.spent, account.reserved).get(unit, amounts.ZERO)
        if limit < used:
            shown = amounts.text(used), amounts.text(limit)
            raise run.refusal(f"It has already spent or reserved {shown[0]} {unit}, which is more than {shown[1]}.")
    return account._replace(limits={**account.limits, **limits})


def require_room(run: Run, refused: Sequence[tuple[Account, BudgetRefusal]]) -> None:
    """Refuse a retry after which none of the calls that a cap has stopped could start."""
    lacks = [
        (account, accounts.lacking(account, refusal.need, account.spent), refusal.need)
        for account, refusal in refused
        if account.kind is AccountKind.RUN
    ]
    if lacks and all(unit for _, unit, _ in lacks):
        account, unit, need = lacks[0]
        raise run.refusal(f"It could not go on. {accounts.error(account, unit or '', need)}")


def _starts_others(workflow: Workflow) -> bool:
    children = [step for step in workflow.steps if isinstance(step, ChildStep)]
    return any(isinstance(step, StartWorkflows) or _starts_others(step.workflow) for step in children)
