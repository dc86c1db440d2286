"""All about one run: its steps, budgets, children and artifacts."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from ... import store
from ...runtime.unit import Unit
from ...store import overview_pages as pages
from ...values import limits, phpjson, stored_options
from ...values.rows import Row
from ...values.statuses import WorkflowStatus
from ...workflows.run import Run, not_found
from ...workflows.status import WorkflowRun, describe
from ...workflows.step import Step
from ...workflows.steps.item_book import stored_items
from ...workflows.steps.signal_wait import SignalWait
from ...workflows.steps.start_workflows import StartWorkflows
from ...workflows.steps.workflow_wait import WorkflowWait
from . import listings

MOST_LISTED = 50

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


class Budget(NamedTuple):
    name: str
    used: int
    limit: int


@dataclass(frozen=True)
class RunView:
    run: WorkflowRun
    steps: list[StepView]
    budgets: list[Budget]
    gate: listings.Gate | None
    parent_id: int | None
    children: list[Row]
    has_more_children: bool
    artifacts: list[Row]


def view(unit: Unit, run_id: int) -> RunView:
    row = store.workflows.get(unit.tx, run_id)
    if row is None:
        raise not_found(run_id)
    run, status = Run.from_row(row), describe(unit, [row], detailed=True)[0]
    last, children = pages.last_events(unit.tx, run_id), _child_ids(unit, run)
    return RunView(
        run=status,
        steps=[_step(run, step, last) for step in run.steps()],
        budgets=_budgets(run, status.budget or {}),
        gate=listings.gate_of(unit, run, row["started_at"]),
        parent_id=run.parent_id or stored_options.whole(run.state.get("_started_by_workflow_id"), 1),
        children=listings.run_lines(unit, pages.runs(unit.tx, children, MOST_LISTED)),
        has_more_children=len(children) > MOST_LISTED,
        artifacts=pages.artifacts(unit.tx, run_id, MOST_LISTED),
    )


def _step(run: Run, step: Step, last: dict[int, Row]) -> StepView:
    subject = _subject(step)
    label = step.label if step.label != str(step.index) else _short_name(subject) or step.type
    kind, event = step.text("human_wait") or step.type, last.get(step.index)
    if step.index >= run.current_step and run.status is not WorkflowStatus.COMPLETED:
        return StepView(step.index, label, kind, subject, "ahead" if step.index > run.current_step else "current")
    # The plugin leaves no event for some of its own steps, and a fork starts with none.
    jumped = event is None and not step.is_control and any(index < step.index for index in last)
    duration = event["duration_ms"] if event and not step.is_control else None
    return StepView(step.index, label, kind, subject, "skipped" if jumped else "done", duration, _items(run, step))


def _subject(step: Step) -> str:
    if isinstance(step, SignalWait):
        return ", ".join(step.names)
    if nested := step.nested():
        return stored_options.name(nested.get("name")) or ""
    if step.type == "delay":
        return f"{step.raw.get('delay_seconds', 0)} s"
    return step.text("target_step") or ", ".join(islice(step.handlers(), 10))


def _short_name(handler: str) -> str:
    return "" if "," in handler else handler.replace("\\", ".").rpartition(".")[2]


def _budgets(run: Run, report: dict[str, int]) -> list[Budget]:
    used = {limit: report.get(counter, 0) for limit, counter in _USAGE.items()}
    used["max_for_each_items"] = max((_items(run, step) for step in run.steps()), default=0)
    return [Budget(name, amount, report[name]) for name, amount in used.items() if name in report]


def _items(run: Run, step: Step) -> int:
    if step.type != "for_each":
        return 0
    return len(stored_items(run, step.index) or phpjson.as_list(run.state.get(step.text("items_key") or "")))


def _child_ids(unit: Unit, run: Run) -> list[int]:
    """Runs that it has run, started or waits for. A started run has no parent in its row."""
    ids = pages.child_ids(unit.tx, run.id, MOST_LISTED + 1)
    for step in run.steps():
        if isinstance(step, StartWorkflows):
            started = phpjson.as_list(run.state.get(step.result_key))
            ids += [each for each in started if type(each) is int and 0 < each <= limits.ID]
        elif isinstance(step, WorkflowWait) and step.index <= run.current_step:
            ids += step.ids(run)
    return sorted(set(ids), reverse=True)[: MOST_LISTED + 1]
