"""The plugin's export format: a run with its whole history as one document."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..values import codec, limits
from ..values.errors import InvalidArgument
from ..values.rows import Row
from ..values.statuses import LOG_EVENTS, WORKFLOW_EVENTS, WorkflowStatus
from ..values.version import VERSION
from . import artifacts
from .events import JSON_COLUMNS
from .options import name
from .state import State

Reader = Callable[[Any], Any]

_JOB = """id queue handler payload priority status attempts max_attempts step_index available_at reserved_at
completed_at failed_at error_message created_at""".split()  # noqa: SIM905
_LOG = "id job_id step_index handler queue event attempt duration_ms error_message context created_at".split()  # noqa: SIM905


class History(NamedTuple):
    """A run's rows in other tables."""

    events: list[Row]
    logs: list[Row]
    signals: list[Row]
    artifacts: list[Row]
    chunks: list[Row]
    dependencies: list[Row]


class ExportedRun(NamedTuple):
    """The run that an export describes."""

    name: str
    status: WorkflowStatus
    current_step: Any
    """Not checked yet."""
    error: str | None
    state: State
    origin: dict[str, Any]
    """What the new run's first event says of it."""


def write(row: Row, state: State | None, jobs: list[Row], history: History, now: datetime) -> dict[str, Any]:
    """A `state` that cannot be read is None, and is exported as its text."""
    identity = {
        "definition_version": state and state.workflow.version,
        "definition_hash": state and state.workflow.hash,
        "idempotency_key": state and state.idempotency_key,
    }
    events = [{key: value for key, value in each.items() if key != "workflow_id"} for each in history.events]
    return {
        "workflow": _plain([row])[0] | {"state": state.values if state else row["state"]} | identity,
        "jobs": _plain(_only(jobs, _JOB), ["payload"]),
        "events": _plain(events, JSON_COLUMNS),
        "logs": _plain(_only(history.logs, _LOG), ["context"]),
        "signals": _plain(history.signals, ["payload"]),
        "artifacts": [_artifact(each) for each in history.artifacts],
        "chunks": _plain(history.chunks),
        "wait_dependencies": _plain(history.dependencies),
        "exported_at": now.replace(tzinfo=UTC).isoformat(),
        "queuety_version": VERSION,
    }


def with_steps(exported: dict[str, Any]) -> dict[str, Any]:
    """An export with its events also grouped by step."""
    steps: dict[int, dict[str, Any]] = {}
    for event in exported["events"]:
        about = {key: event[key] for key in ("step_index", "step_name", "step_type")}
        steps.setdefault(event["step_index"], about | {"events": []})["events"].append(event)
    return exported | {"steps": [steps[index] for index in sorted(steps)]}


def _artifact(row: Row) -> Row:
    (plain,) = _plain([row], ["metadata", "content"] if row["kind"].lower() == "json" else ["metadata"])
    return {"key" if column == "artifact_key" else column: value for column, value in plain.items()}


def _only(rows: Iterable[Row], columns: Sequence[str]) -> list[Row]:
    return [{column: row[column] for column in columns} for row in rows]


def _plain(rows: Iterable[Row], json_columns: Sequence[str] = ()) -> list[Row]:
    def plain(column: str, value: Any) -> Any:
        if column in json_columns:
            return codec.decode_or_text(value)
        return str(value) if isinstance(value, datetime) else value

    return [{column: plain(column, value) for column, value in row.items()} for row in rows]


def read_source(export: Any) -> ExportedRun:
    source = export.get("workflow") if isinstance(export, dict) else None
    if not isinstance(source, dict) or not isinstance(source.get("state"), dict):
        raise InvalidArgument("This is not an export: it needs `workflow` with a `state`. See `workflow export`.")
    origin = {"source_workflow_id": source.get("id"), "source_status": source.get("status")}
    return ExportedRun(
        limits.printable(name(source.get("name")) or "workflow"),
        WorkflowStatus(source["status"] if source.get("status") in list(WorkflowStatus) else "running"),
        source.get("current_step", 0),
        _error(source.get("error_message")),
        State(codec.copy_of(codec.encode_given(source["state"], what="workflow.state", max_depth=codec.MAX_DEPTH))),
        origin | {key: source.get(key) for key in ("definition_version", "definition_hash")},
    )


def read_history(export: dict[str, Any], run_id: int, now: datetime) -> History:
    """The rows to insert for the new run. Signals keep their old `id`."""

    def time(value: Any) -> datetime:
        moment = now if value is None else datetime.fromisoformat(value)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        return max(moment.replace(microsecond=0), datetime(1000, 1, 1))

    def rows(section: str, readers: dict[str, Reader], owner: str = "workflow_id") -> list[Row]:
        return [{owner: run_id} | row for row in _read(export, section, readers)]

    byte, step, count = _number(255), _number(255, 0), 2**32 - 1
    shared = {"handler": _text(limits.NAME, ""), "attempt": byte, "duration_ms": _number(count), "created_at": time}
    names = {"step_name": _text(limits.KEY), "step_type": _text(64), "queue": _text(limits.QUEUE)}
    event = {"event": _one_of(WORKFLOW_EVENTS), "step_index": step} | dict.fromkeys(JSON_COLUMNS, _json(510))
    log = {"event": _one_of(LOG_EVENTS), "step_index": byte, "queue": _text(limits.QUEUE, "default")}
    signal = {"id": _number(limits.ID), "signal_name": _text(limits.NAME, ""), "payload": _json(510, "[]")}
    artifact = {"key": _text(limits.KEY, ""), "kind": _text(32, "json"), "step_index": byte, "created_at": time}
    artifact |= {"updated_at": time} | dict.fromkeys(("content", "metadata"), lambda value: value)
    chunk = {"job_id": _number(limits.ID, 0), "step_index": byte, "chunk_index": _number(count, 0)}
    target = {"step_index": step, "dependency_workflow_id": _number(limits.ID, 0), "created_at": time}
    target["satisfied_at"] = lambda value: time(value) if value else None
    dependencies = rows("wait_dependencies", target, "waiting_workflow_id")
    return History(
        rows("events", shared | names | event),
        rows("logs", shared | log | {"error_message": _error, "context": _json(30)}),
        rows("signals", signal | {"received_at": time}),
        [_artifact_row(run_id, each) for each in _read(export, "artifacts", artifact)],
        rows("chunks", chunk | {"content": _text(limits.ID, ""), "created_at": time}),
        list({(row["step_index"], row["dependency_workflow_id"]): row for row in dependencies}.values()),
    )


def _artifact_row(run_id: int, given: Row) -> Row:
    row = artifacts.to_row(run_id, *(given[key] for key in ("key", "content", "kind", "step_index", "metadata")))
    return row | {column: given[column] for column in ("created_at", "updated_at")}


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
    return lambda value: default if value is None else codec.encode_given(value, max_depth=depth)


def _error(value: Any) -> str | None:
    return None if value is None else limits.error_text(str(value))
