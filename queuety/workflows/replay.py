"""Imports an export as a new run, which goes on from where the exported one stood."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from .. import store
from ..runtime import artifacts
from ..runtime.unit import Unit
from ..store.plugin_schema import LOG_EVENTS, WORKFLOW_EVENTS
from ..values import limits, phpjson, stored_options
from ..values.errors import InvalidArgument
from ..values.rows import Row
from ..values.statuses import WorkflowStatus
from . import start
from .export import EVENT_JSON
from .run import Run, Runs
from .step import Step
from .steps.wait import Wait
from .steps.workflow_wait import WorkflowWait
from .time_travel import check_steps, copy_name, forget_source, go_on

Reader = Callable[[Any], Any]

_WAITING = (WorkflowStatus.WAITING_FOR_SIGNAL, WorkflowStatus.WAITING_FOR_WORKFLOWS)


def replay(unit: Unit, export: Any) -> int:
    source = export.get("workflow") if isinstance(export, dict) else None
    if not isinstance(source, dict) or not isinstance(source.get("state"), dict):
        raise InvalidArgument("This is not an export: it needs `workflow` with a `state`. See `workflow export`.")
    run = _insert(unit, source)
    if run.status in _WAITING and not (isinstance(run.step, Wait) and run.step.parked_status is run.status):
        raise InvalidArgument(f"The export is {run.status}, but its step {run.current_step} is not such a wait.")
    forget_source(run)
    run.set_note("ended_by", None)  # The hooks of that ending are the exported run's to call.
    _copy_history(unit, run, export)
    origin = {"source_workflow_id": source.get("id"), "source_status": source.get("status")}
    text = phpjson.encode(origin | {key: source.get(key) for key in ("definition_version", "definition_hash")})
    columns = {"output": text, "state_after": run.public_text, "context": text}
    event = run.step.event("workflow_replayed", run.id, "__queuety_replay", **columns)
    unit.changes.events.append(event._replace(step_name=None, step_type=None))
    if run.status is WorkflowStatus.RUNNING:
        go_on(unit, run)
    elif run.status is WorkflowStatus.WAITING_FOR_WORKFLOWS and isinstance(run.step, WorkflowWait):
        store.dependencies.add(unit.tx, run.id, run.current_step, run.step.ids(run), unit.now)
        unit.part(Runs).parked.append(run.id)
    return run.id


def _insert(unit: Unit, source: dict[str, Any]) -> Run:
    state = phpjson.as_map(phpjson.copy_of(phpjson.encode(source["state"], what="workflow.state")))
    steps = {
        "steps": state.get("_steps"),
        "queue": state.get("_queue"),
        "max_attempts": state.get("_max_attempts"),
    }
    start.validate(unit, steps)
    stored = phpjson.as_list(state["_steps"])
    check_steps(Step.of(index, step) for index, step in enumerate(stored))
    total = len(stored)
    status = source["status"] if source.get("status") in list(WorkflowStatus) else "running"
    step = limits.whole(source.get("current_step", 0), "workflow.current_step", 0, total)
    failed = status == "failed"
    columns = {
        "status": status,
        "current_step": total if status == "completed" else step,
        "completed_at": unit.now if status == "completed" else None,
        "failed_at": unit.now if failed else None,
        "error_message": _error(source.get("error_message")) if failed else None,
        "deadline_at": None,
    }
    name = copy_name(unit, limits.printable(stored_options.name(source.get("name")) or "workflow"), "replay")
    return unit.part(Runs).adopt(start.insert(unit, {"name": name}, state, **columns))


def _copy_history(unit: Unit, run: Run, export: dict[str, Any]) -> None:
    def time(value: Any) -> datetime:
        moment = unit.now if value is None else datetime.fromisoformat(value)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        return max(moment.replace(microsecond=0), datetime(1000, 1, 1))

    def copy(section: str, table: str, readers: dict[str, Reader], owner: str = "workflow_id") -> list[int]:
        rows = [{owner: run.id} | row for row in _read(export, section, readers)]
        return store.history.copy_rows(unit.tx, table, rows)

    byte, step = _number(255), _number(255, 0)
    shared = {
        "handler": _text(limits.NAME, ""),
        "attempt": byte,
        "duration_ms": _number(2**32 - 1),
        "created_at": time,
    }
    names = {"step_name": _text(limits.KEY), "step_type": _text(64), "queue": _text(limits.QUEUE)}
    event = {"event": _one_of(WORKFLOW_EVENTS), "step_index": step} | dict.fromkeys(EVENT_JSON, _json(510))
    copy("events", "workflow_events", shared | names | event)
    log = {"event": _one_of(LOG_EVENTS), "step_index": byte, "queue": _text(limits.QUEUE, "default")}
    copy("logs", "logs", shared | log | {"error_message": _error, "context": _json(30)})
    signal = {"signal_name": _text(limits.NAME, ""), "payload": _json(510, "[]"), "received_at": time}
    new_ids = copy("signals", "signals", signal)
    _renumber_used_signals(run, [row["id"] for row in _read(export, "signals", {"id": _number(limits.ID)})], new_ids)
    target = {"step_index": step, "dependency_workflow_id": _number(limits.ID, 0), "created_at": time}
    rows = _read(export, "wait_dependencies", target | {"satisfied_at": lambda value: time(value) if value else None})
    distinct = {
        (row["step_index"], row["dependency_workflow_id"]): {"waiting_workflow_id": run.id} | row for row in rows
    }
    store.history.copy_rows(unit.tx, "workflow_dependencies", list(distinct.values()))
    chunk = {"job_id": _number(limits.ID, 0), "step_index": byte, "chunk_index": _number(2**32 - 1, 0)}
    copy("chunks", "chunks", chunk | {"content": _text(limits.ID, ""), "created_at": time})
    artifact = {"key": _text(limits.KEY, ""), "kind": _text(32, "json"), "step_index": byte}
    times: dict[str, Reader] = {"created_at": time, "updated_at": time}
    for each in _read(
        export, "artifacts", artifact | times | dict.fromkeys(("content", "metadata"), lambda value: value)
    ):
        row = artifacts.to_row(run.id, each["key"], each["content"], each["kind"], each["step_index"], each["metadata"])
        if row["kind"].lower() == "json":
            row["content"] = phpjson.encode(each["content"])
        store.artifacts.put(unit.tx, row | {column: each[column] for column in times}, unit.now)


def _renumber_used_signals(run: Run, old_ids: list[int | None], new_ids: list[int]) -> None:
    used = phpjson.as_list(phpjson.as_map(run.note("signals")).get("ids"))
    ids = [new for old, new in zip(old_ids, new_ids, strict=True) if old in used]
    run.set_note("signals", {"run": run.id, "ids": ids} if ids else None)


def _read(export: dict[str, Any], section: str, readers: dict[str, Reader]) -> list[Row]:
    stored = export.get(section) or []
    if not isinstance(stored, list) or not all(isinstance(row, dict) for row in stored):
        raise InvalidArgument(f"The export's `{section}` must be a list of objects.")
    rows: list[Row] = [{} for _ in stored]
    for position, row in enumerate(stored):
        for column, read in readers.items():
            try:
                rows[position][column] = read(row.get(column))
            except (TypeError, ValueError, OverflowError) as error:
                raise InvalidArgument(f"The export's {section}[{position}].{column} is not valid: {error}") from None
    return rows


def _number(most: int, default: int | None = None) -> Reader:
    return lambda value: default if value is None else limits.whole(value, "It", 0, most)


def _text(longest: int, default: str | None = None) -> Reader:
    def read(value: Any) -> str | None:
        if value is not None and (not isinstance(value, str) or len(limits.printable(value)) > longest):
            raise ValueError(f"It must be text of at most {longest} characters.")
        return default if value is None else limits.printable(value)

    return read


def _one_of(words: str) -> Reader:
    def read(value: Any) -> Any:
        if value not in words.split():
            raise ValueError(f"{value!r:.40} is not a known event.")
        return value

    return read


def _json(depth: int, default: str | None = None) -> Reader:
    return lambda value: default if value is None else phpjson.encode(value, max_depth=depth)


def _error(value: Any) -> str | None:
    return None if value is None else limits.error_text(str(value))
