"""A run with its whole history as one document, in the plugin's format."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from .. import store
from ..runtime.unit import Unit
from ..values import phpjson, stored_options
from ..values.rows import Row
from ..values.version import VERSION
from .run import Run, not_found
from .time_travel import portable_state

EVENT_JSON = ("input", "output", "state_before", "state_after", "context", "artifacts", "chunks", "error")

_JOB = """id queue handler payload priority status attempts max_attempts step_index available_at reserved_at
completed_at failed_at error_message created_at""".split()  # noqa: SIM905
_LOG = "id job_id step_index handler queue event attempt duration_ms error_message context created_at".split()  # noqa: SIM905


def export(unit: Unit, workflow_id: int) -> dict[str, Any]:
    tx = unit.tx
    row = store.workflows.get(tx, workflow_id)
    if row is None:
        raise not_found(workflow_id)
    state = portable_state(unit, workflow_id)
    identity = {
        key: stored_options.name(state.get(f"_{key}"))
        for key in ("definition_version", "definition_hash", "idempotency_key")
    }
    events = [
        {key: value for key, value in each.items() if key != "workflow_id"}
        for each in store.history.events_of(tx, workflow_id)
    ]
    return {
        "workflow": _plain([row])[0] | {"state": row["state"] if Run.from_row(row).problem else state} | identity,
        "jobs": _plain(_only(store.jobs.of_run(tx, workflow_id), _JOB), ["payload"]),
        "events": _plain(events, EVENT_JSON),
        "logs": _plain(_only(store.history.logs(tx, {"workflow_id": workflow_id}), _LOG), ["context"]),
        "signals": _plain(store.signals.of_run(tx, workflow_id), ["payload"]),
        "artifacts": [_artifact(each) for each in store.artifacts.of_run(tx, workflow_id, content=True)],
        "chunks": _plain(store.chunks.of_run(tx, workflow_id)),
        "wait_dependencies": _plain(store.dependencies.of_run(tx, workflow_id)),
        "exported_at": unit.now.replace(tzinfo=UTC).isoformat(),
        "queuety_version": VERSION,
    }


def _artifact(row: Row) -> Row:
    (plain,) = _plain([row], ["metadata", "content"] if row["kind"].lower() == "json" else ["metadata"])
    return {"key" if column == "artifact_key" else column: value for column, value in plain.items()}


def _only(rows: Iterable[Row], columns: Sequence[str]) -> list[Row]:
    return [{column: row[column] for column in columns} for row in rows]


def _plain(rows: Iterable[Row], json_columns: Sequence[str] = ()) -> list[Row]:
    def plain(column: str, value: Any) -> Any:
        if column in json_columns:
            return phpjson.decode_or_text(value)
        return str(value) if isinstance(value, datetime) else value

    return [{column: plain(column, value) for column, value in row.items()} for row in rows]
