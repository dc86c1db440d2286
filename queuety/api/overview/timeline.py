"""The events of a run or a machine, each with what it did to the state."""

from functools import partial

from ... import store
from ...compat.events import error_message, state_changes
from ...compat.machine_events import sender_of
from ...runtime.core import Unit
from ...store import overview_pages as pages
from ...values import codec, limits
from ...values.definitions import DurableCall
from ...values.rows import Row
from ...values.waits import WorkflowAction
from .paging import Page, search

_EVENTS_PER_PAGE = 30


def of_run(unit: Unit, run_id: int, before: int | None) -> Page[Row]:
    """Between the events are entries with an `action`: an answer, retry, pause or the like."""
    page = search(partial(pages.event_ids, unit.tx, run_id), partial(pages.events, unit.tx), before, _EVENTS_PER_PAGE)
    store.texts.expand(unit.tx, run_id, list(page.items), pages.LONGEST_TEXT)
    actions = store.actions.of_run(unit.tx, run_id, page.next or 0, (before or limits.ID) - 1)
    placed = [((row["id"], 0), _entry(row) | _of_call(row) | {"action": None, "by": None}) for row in page.items]
    placed += [((each.after_event, each.id), _action_entry(each)) for each in actions]
    return page.with_items([entry for _, entry in sorted(placed, key=lambda pair: pair[0], reverse=True)])


def of_flow(unit: Unit, run_id: int) -> Page[Row]:
    """A flow has visits in place of events, so its timeline has only actions, such as a retry."""
    return Page([_action_entry(each) for each in reversed(store.actions.of_run(unit.tx, run_id))])


def of_machine(unit: Unit, machine_id: int, before: int | None) -> Page[Row]:
    candidates = partial(pages.machine_event_ids, unit.tx, machine_id)
    page = search(candidates, partial(pages.machine_events, unit.tx), before, _EVENTS_PER_PAGE)
    entries: list[Row] = [
        {"by": sender_of(codec.decode_or_text(row.pop("context")))} | _entry(row) for row in page.items
    ]
    for entry in entries:
        # The row has the data as the guards saw it, which is dropped if they refuse.
        is_merge = entry["event"] == "event_received" and entry["changes"]
        if is_merge and store.machines.rejection(unit.tx, machine_id, entry["id"]):
            entry["changes"] = []
    return page.with_items(entries)


def _action_entry(action: WorkflowAction) -> Row:
    return dict.fromkeys(("job_id", "handler", "attempt", "duration_ms", "changes", "error")) | {
        "id": f"action-{action.id}",
        "event": action.action,
        "action": action,
        "by": action.by,
        "step_index": action.step_index,
        "step_name": action.subject,
        "created_at": action.created_at.replace(tzinfo=None),
    }


def _of_call(row: Row) -> Row:
    """A durable function's call changes no state, so its `input` and its `output` are shown instead.

    `large` names those of the two that are on record, but too large to read here.
    """
    if row["step_type"] != DurableCall.type:
        return {}
    call = {column: codec.decode_or_text(row[column]) for column in ("input", "output") if row[column] is not None}
    large = [column for column in ("input", "output") if row[f"has_{column}"] and column not in call]
    return {"changes": [], "call": call, "large": large}


def _entry(row: Row) -> Row:
    """`changes` is None where either state is not on record, or too large to compare here."""
    before, after = row.pop("state_before"), row.pop("state_after")
    return row | {"changes": state_changes(before, after), "error": error_message(row)}
