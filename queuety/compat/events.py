"""The rows of `workflow_events`, with the columns that the plugin gives each kind of event."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ..values import clock, codec, limits
from ..values.definitions import Step, Wait
from ..values.failure import Failure
from ..values.rows import Event, Job, Row
from . import phpjson
from .arrays import as_list, as_map, is_array, read_map, require_map
from .options import name

JSON_COLUMNS = ("input", "output", "state_before", "state_after", "context", "artifacts", "chunks", "error")

_TRACE_KEY = "_queuety_trace"


@dataclass(frozen=True)
class WorkflowEvent:
    """One row of a run's timeline."""

    id: int
    workflow_id: int
    job_id: int | None
    parent_event_id: int | None
    step_index: int
    step_name: str | None
    step_type: str | None
    handler: str
    event: str
    queue: str | None
    attempt: int | None
    input: Any
    output: Any
    state_before: Any
    state_after: Any
    context: Any
    artifacts: Any
    chunks: Any
    error: Any
    duration_ms: int | None
    created_at: datetime
    error_message: str | None

    @classmethod
    def from_row(cls, row: Row) -> "WorkflowEvent":
        return cls(**decoded(row))


def decoded(row: Row) -> Row:
    """An event's row, of a run or of a machine, as users get it."""
    columns = {column: codec.decode_or_text(row[column]) for column in JSON_COLUMNS}
    return clock.all_aware(row) | columns | {"error_message": error_message(row)}


def recorded_state(text: str | None) -> dict[str, Any] | None:
    """An event's `state_before` or `state_after`. None if it holds no state."""
    stored = codec.decode_or_text(text)
    return as_map(stored) if is_array(stored) else None


def checked_state(text: str | None) -> dict[str, Any] | None:
    """Like `recorded_state`, but raises if the column holds something else than a state."""
    return None if text is None else require_map(text, "event's state")


def error_message(row: Row) -> Any:
    return read_map(row["error"]).get("message")


class StateChange(NamedTuple):
    kind: Literal["added", "changed", "removed"]
    key: str
    before: Any
    after: Any


def state_changes(state_before: str | None, state_after: str | None) -> list[StateChange] | None:
    """How two stored states differ. None if either is not on record."""
    states = codec.decode_or_text(state_before), codec.decode_or_text(state_after)
    if None in states:
        return None
    before, after = map(as_map, states)
    return [
        StateChange("changed" if key in before else "added", key, before.get(key), value)
        for key, value in after.items()
        if key not in before or not phpjson.equal(before[key], value)
    ] + [StateChange("removed", key, value, None) for key, value in before.items() if key not in after]


def chunk_texts(row: Row) -> list[Any]:
    entries = map(as_map, as_list(codec.decode_or_text(row["chunks"])))
    return [entry["content"] for entry in entries if "content" in entry]


class Trace(dict[str, Any]):
    """What a handler wants in its event row, by column."""

    def add(self, given: Mapping[str, Any]) -> None:
        for column, value in given.items():
            if not is_array(value):
                continue
            if column in ("input", "output"):
                self[column] = value
            elif column == "context" and value:
                self[column] = self.get(column, {}) | as_map(value)
            elif column in ("artifacts", "chunks") and value:
                self[column] = self.get(column, []) + as_list(value)

    def take_from(self, output: dict[str, Any]) -> None:
        """A handler can also put these in its output, as PHP's do."""
        if _TRACE_KEY in output:
            self.add(as_map(output.pop(_TRACE_KEY)))

    def text(self, column: str, otherwise: str | None = None) -> str | None:
        return codec.encode(self[column]) if column in self else otherwise


class Opening(NamedTuple):
    """What the events of one attempt show of its start."""

    input: str | None = None
    state: str | None = None
    context: str = "{}"
    item: str | None = None
    """The context of an item's success."""

    @classmethod
    def of_handler(cls, state: str) -> "Opening":
        return cls(state, state)

    @classmethod
    def of_definition(cls, state: str, step: Step) -> "Opening":
        return cls(f'{{"state":{state},"definition":{codec.encode(step.stored)}}}', state)

    @classmethod
    def of_item(cls, state: str | None, index: int | None, item: Any) -> "Opening":
        """The items of a large step are given no `state`, and their events repeat as little as they can."""
        position = f'"item_index":{"null" if index is None else index}'
        value = f'"item":{codec.encode(item)}'
        fields = f"{value},{position}"
        if state is None:
            return cls(f"{{{fields}}}", None, f"{{{position}}}", f"{{{position}}}")
        return cls(f'{{"state":{state},{fields}}}', state, f"{{{fields}}}", f"{{{position},{value}}}")


def started(step: Step, job: Job, opening: Opening) -> Event:
    return _of_job("step_started", step, job, None, opening.input, None, opening.state, None, opening.context)


def failed(step: Step, job: Job, opening: Opening, trace: Trace, duration_ms: int, failure: Failure) -> Event:
    input, context = trace.text("input", opening.input), trace.text("context", opening.context)
    columns = input, None, opening.state, opening.state, context, trace.text("artifacts"), trace.text("chunks")
    return _of_job("step_failed", step, job, duration_ms, *columns, codec.encode(failure.as_json()))


def completed(
    event: str, step: Step, job: Job, opening: Opening, trace: Trace, duration_ms: int, output: Any, *states: str
) -> Event:
    """An event for accepted work. `states` are the public state before and after."""
    context = codec.encode(read_map(opening.item) | trace["context"]) if "context" in trace else opening.item
    return _of_job(
        event,
        step,
        job,
        duration_ms,
        trace.text("input", opening.input),
        codec.encode(trace.get("output", output) or {}),
        *(states if opening.state else (None, None)),
        context,
        trace.text("artifacts"),
        trace.text("chunks"),
    )


def called(step: Step, job: Job, opening: Opening, trace: Trace, duration_ms: int, output: str) -> Event:
    """An event for a durable function's call, which changes no state."""
    traced = trace.text("input", opening.input), trace.text("output", output), None, None, trace.text("context")
    return _of_job("step_completed", step, job, duration_ms, *traced, trace.text("artifacts"))


def of_run(event: str, run_id: int, step: Step, handler: str) -> Event:
    """An event that has no job."""
    return Event(event, run_id, *_about(step), handler)


def parked(
    run_id: int, step: Wait, state: str, wait_type: str, waiting_for: list[str], details: dict[str, Any]
) -> tuple[dict[str, Any], Event]:
    """A wait as the state has it, and its event. `details` are in the order of the event's output."""
    head = {"type": wait_type, "step_index": step.index, "wait_mode": step.mode, "result_key": step.result_key}
    known = {key: value for key, value in {"step_name": step.name, **details}.items() if value is not None}
    output = {"wait_type": wait_type, "waiting_for": waiting_for, "wait_mode": step.mode, "step_name": step.name}
    event = _of_wait("workflow_waiting", run_id, step, output | details, state, state)
    return head | {"waiting_for": waiting_for} | known, event._replace(context=codec.encode({"wait_type": wait_type}))


def resumed(run_id: int, step: Wait, output: dict[str, Any], before: str, after: str) -> Event:
    return _of_wait("workflow_resumed", run_id, step, output, before, after)


def expired(run_id: int, step: Wait, before: str, after: str) -> Event:
    """Not `workflow_resumed`, which says that a signal was used."""
    return _of_wait("step_completed", run_id, step, {"expired": True, "_next_step": step.on_expiry}, before, after)


def child_returned(run_id: int, step: Step, output: dict[str, Any], before: str, after: str) -> Event:
    return _of_wait("step_completed", run_id, step, output, before, after)


def replayed(run_id: int, step_index: int, origin: dict[str, Any], state: str) -> Event:
    text = codec.encode(origin)
    head = Event("workflow_replayed", run_id, step_index, None, None, "__queuety_replay")
    return head._replace(output=text, state_after=state, context=text)


def _of_wait(event: str, run_id: int, step: Step, output: dict[str, Any], before: str, after: str) -> Event:
    head = of_run(event, run_id, step, step.placeholder)
    return head._replace(input=before, output=codec.encode(output), state_before=before, state_after=after)


def _of_job(event: str, step: Step, job: Job, *columns: Any) -> Event:
    return Event(event, job.workflow_id or 0, *_about(step), job.handler, job.id, job.queue, job.attempts, *columns)


def _about(step: Step) -> tuple[int, str, str]:
    stored = step.stored.get("type") if isinstance(step.stored, dict) else None
    kind = step.type if stored == step.type else (name(stored) or step.type)[:64]
    return step.index, step.label[: limits.KEY], kind
