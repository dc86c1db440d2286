"""All about one run: its steps, budgets, children and artifacts."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from ... import store
from ...compat import started_runs
from ...engine.run import Run
from ...runtime import facts
from ...runtime.core import Unit
from ...runtime.workflows.status import WorkflowRun, describe
from ...store import overview_pages as pages
from ...values.definitions import ChildStep, Delay, ForEach, Repeat, SignalWait, Step
from ...values.rows import Row
from ...values.statuses import WorkflowStatus
from ...workflows.control import obstacle_to_retry
from . import failures, inbox
from .failures import MOST_LISTED

_USAGE = {
    "max_transitions": "transitions",
    "max_cost_units": "cost_units",
    "max_state_bytes": "public_state_bytes",
    "max_started_workflows": "started_workflows",
}


class StepView(NamedTuple):
    number: int
    label: str
    kind: str
    """The step's type, or the kind of its gate."""
    subject: str
    """What it runs, waits for or goes back to."""
    standing: Literal["done", "skipped", "current", "ahead"]
    duration_ms: int | None = None
    item_count: int = 0
    failed_count: int = 0
    """Of its items or child runs."""


class LimitView(NamedTuple):
    name: str
    used: int
    limit: int


@dataclass(frozen=True)
class RunView:
    run: WorkflowRun
    steps: list[StepView]
    budgets: list[LimitView]
    gate: inbox.Card | None
    visit: str | None
    """The id of the run's stay at its wait, if it is at one."""
    can_retry: bool
    parent_id: int | None
    children: failures.ChildRuns
    failed_items: failures.FailedItems
    artifacts: list[Row]


def view(unit: Unit, run_id: int) -> RunView:
    row = store.workflows.get(unit.tx, run_id)
    if row is None:
        raise unit.runs.not_found(run_id)
    run, status = unit.runs.of_row(row), describe(unit, [row], detailed=True)[0]
    last, children = pages.last_events(unit.tx, run_id), failures.children(unit, run)
    failed_items = failures.failed_items(unit, run)
    failed = children.failed_at_step + failed_items.at_step
    return RunView(
        run=status,
        steps=[_step(run, step, last)._replace(failed_count=failed[step.index]) for step in run.steps()],
        budgets=_budgets(run, status.budget or {}),
        gate=inbox.card_of(unit, run),
        visit=facts.visit_of(unit.runs, run),
        can_retry=not obstacle_to_retry(run),
        parent_id=run.parent_id or started_runs.starter_id(run.state),
        children=children,
        failed_items=failed_items,
        artifacts=pages.artifacts(unit.tx, run_id, MOST_LISTED),
    )


def _step(run: Run, step: Step, last: dict[int, Row]) -> StepView:
    subject = _subject(step)
    label = step.label if step.label != str(step.index) else _short_name(subject) or step.type
    kind, event = (isinstance(step, SignalWait) and step.gate) or step.type, last.get(step.index)
    if run.is_durable:
        kind, event = "durable", None
    if step.index >= run.current_step and run.status is not WorkflowStatus.COMPLETED:
        return StepView(step.index, label, kind, subject, "ahead" if step.index > run.current_step else "current")
    # The plugin leaves no event for some of its own steps, and a fork starts with none.
    jumped = event is None and not step.is_control and any(index < step.index for index in last)
    duration = event["duration_ms"] if event and not step.is_control else None
    return StepView(step.index, label, kind, subject, "skipped" if jumped else "done", duration, _items(run, step))


def _subject(step: Step) -> str:
    if isinstance(step, SignalWait):
        return ", ".join(step.signals)
    if isinstance(step, ChildStep):
        return step.workflow.name
    if isinstance(step, Delay):
        return f"{step.seconds} s"
    return (isinstance(step, Repeat) and step.target) or ", ".join(islice(step.handlers(), 10))


def _short_name(handler: str) -> str:
    return "" if "," in handler else handler.replace("\\", ".").rpartition(".")[2]


def _budgets(run: Run, report: dict[str, int]) -> list[LimitView]:
    used = {limit: report.get(counter, 0) for limit, counter in _USAGE.items()}
    used["max_for_each_items"] = max((_items(run, step) for step in run.steps()), default=0)
    return [LimitView(name, amount, report[name]) for name, amount in used.items() if name in report]


def _items(run: Run, step: Step) -> int:
    if not isinstance(step, ForEach):
        return 0
    begun = run.items(step.index)
    return len((begun and begun.items) or run.state.list_at(step.items_key))
