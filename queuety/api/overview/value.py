"""One stored value in full, for a page that shows only its start."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from ...engine.run import Run
from ...runtime import facts
from ...runtime.core import Unit
from ...store import overview_pages as pages
from ...values import codec
from ...values.errors import InvalidArgument, NotFound
from . import failures, flow, inbox


class _Source(NamedTuple):
    table: str
    column: str
    is_json: bool = True
    keys: tuple[str, ...] = ("id",)


_SOURCES = {
    "run.error": _Source("workflows", "error_message", is_json=False),
    "run_event.before": _Source("workflow_events", "state_before"),
    "run_event.after": _Source("workflow_events", "state_after"),
    "run_event.input": _Source("workflow_events", "input"),
    "run_event.output": _Source("workflow_events", "output"),
    "run_event.error": _Source("workflow_events", "error"),
    "job.payload": _Source("jobs", "payload"),
    "job.progress": _Source("jobs", "heartbeat_data"),
    "job.result": _Source("py_results", "value", keys=("job_id",)),
    "job.error": _Source("jobs", "error_message", is_json=False),
    "log.error": _Source("logs", "error_message", is_json=False),
    "machine.data": _Source("state_machines", "state"),
    "machine.error": _Source("state_machines", "error_message", is_json=False),
    "machine_event.before": _Source("state_machine_events", "state_before"),
    "machine_event.after": _Source("state_machine_events", "state_after"),
    "machine_event.error": _Source("state_machine_events", "error"),
    "artifact.text": _Source("artifacts", "content", is_json=False),
    "artifact.json": _Source("artifacts", "content"),
    "artifact.metadata": _Source("artifacts", "metadata"),
    "flow.variables": _Source("py_flow_positions", "variables", keys=("workflow_id",)),
    "visit.output": _Source("py_flow_visits", "output", keys=("workflow_id", "number")),
    "visit.error": _Source("py_flow_visits", "error", is_json=False, keys=("workflow_id", "number")),
    "notice.message": _Source("py_flow_notices", "message", is_json=False),
}


def find(unit: Unit, of: str, ids: Sequence[int], path: Sequence[str], gate: str | None = None) -> Any:
    """`of` names a column, `ids` its row, and `path` the keys or positions that lead into its JSON.

    With `gate`, a run's value is given only while the run is at that visit.
    """
    return reduce(_member, path, _whole(unit, of, ids, gate))


def _member(value: Any, key: str) -> Any:
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, member in members:
        if str(name) == key:
            return member
    raise NotFound(f"There is no {key[:100]!r} in that value. It may have changed since the page was shown.")


def _whole(unit: Unit, of: str, ids: Sequence[int], gate: str | None) -> Any:
    if of == "flow.result":
        view = flow.view(unit, ids[0], 0)
        return view and view.result
    if of == "run.state":
        return _run(unit, ids[0], gate).state.public
    if of == "run.shown":
        card = inbox.card_of(unit, _run(unit, ids[0], gate))
        return card and card.show
    if of == "run.failure":
        by_step: dict[str, dict[str, Any]] = {}
        for each in failures.failed_items(unit, _run(unit, ids[0])).first:
            by_step.setdefault(str(each.step), {})[str(each.position)] = each._asdict()
        return by_step
    source = _SOURCES.get(of)
    if source is None or len(ids) != len(source.keys):
        raise InvalidArgument(f"{of[:40]!r} with {len(ids)} ids names no stored value.")
    text = pages.cell(unit.tx, source.table, source.column, dict(zip(source.keys, ids, strict=True)))
    if text is None:
        raise NotFound("That value is no longer stored.")
    return codec.decode_or_text(text) if source.is_json else text


def _run(unit: Unit, run_id: int, gate: str | None = None) -> Run:
    if (run := unit.runs.get(run_id)) is None:
        raise unit.runs.not_found(run_id)
    if gate is not None and gate != facts.visit_of(unit.runs, run):
        raise NotFound(f"Workflow #{run_id} has moved on from this gate, so the card's values are no longer here.")
    return run
