"""The plugin's `schedules` table, and `py_schedules` for those that PHP would misread."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ..values.errors import InvalidArgument
from ..values.rows import Row, StoredSchedule, Timetable
from .jobs import OPEN
from .keys import exact
from .tx import Tx

_TABLES = {True: "schedules", False: "py_schedules"}
_ONLY_OURS = ("timezone", "options", "schedule_key")
# Tells only which tables have a due row: they can differ in collation, so a UNION of their texts could fail.
_DUE = " UNION ALL ".join(
    f"SELECT {int(shared)} FROM {{{table}:idx_next_run}} WHERE enabled = 1 AND next_run <= ?"
    for shared, table in _TABLES.items()
)


def due(tx: Tx, now: datetime) -> list[StoredSchedule]:
    """Enabled schedules whose time has come, the longest overdue first."""
    tables = set(map(bool, tx.column(_DUE, now, now)))
    found = [each for shared in tables for each in _select(tx, shared, "enabled = 1 AND next_run <= ?", now)]
    return sorted(found, key=lambda each: (each.next_run, not each.shared, each.id))


def lock_if_due(tx: Tx, seen: StoredSchedule, now: datetime) -> StoredSchedule | None:
    """The schedule as it is now, unless it has been ticked or another process has locked it."""
    found = _select(tx, seen.shared, "id = ? AND enabled = 1 AND next_run <= ? {skip_locked}", seen.id, now)
    return found[0] if found else None


def find(tx: Tx, handler: str, key: str, *, lock: bool = False) -> list[StoredSchedule]:
    """The schedule of this handler and key, from each table that has it."""
    found = (each for shared in _TABLES for each in _alike(tx, shared, handler, key, lock=lock))
    return [each for each in found if (each.timetable.handler, each.timetable.schedule_key) == (handler, key)]


def keys_of(tx: Tx, handler: str) -> list[str]:
    sql = f"SELECT schedule_key FROM {{py_schedules}} WHERE handler = ? AND {exact(tx, 'handler')} = ?"
    return sorted(filter(None, tx.column(sql, handler, handler)))


def every(tx: Tx) -> list[StoredSchedule]:
    return [each for shared in _TABLES for each in _select(tx, shared, "1 = 1 ORDER BY id")]


def insert(tx: Tx, schedule: StoredSchedule) -> int:
    handler, key = schedule.timetable.handler, schedule.timetable.schedule_key
    for other in _alike(tx, schedule.shared, handler, key):
        if (name := other.timetable.handler) != handler:
            raise InvalidArgument(
                f"There is a schedule for {name!r}, which the table cannot tell from {handler!r}: it ignores case "
                "and accents. Remove that schedule, or give one of the handlers another name."
            )
        if (taken := other.timetable.schedule_key) != key:
            raise InvalidArgument(
                f"{handler} has a schedule with the key {taken!r}, which the table cannot tell from {key!r}: it "
                "ignores case and accents."
            )
    times = {"next_run": schedule.next_run, "last_run": schedule.last_run, "created_at": schedule.created_at}
    values = _columns(schedule.timetable, schedule.shared) | times | {"enabled": int(schedule.enabled)}
    return tx.insert(_TABLES[schedule.shared], values)


def replace(tx: Tx, schedule: StoredSchedule, timetable: Timetable, next_run: datetime) -> None:
    update(tx, schedule, _columns(timetable, schedule.shared) | {"next_run": next_run})


def update(tx: Tx, schedule: StoredSchedule, values: Mapping[str, Any]) -> None:
    tx.update(_TABLES[schedule.shared], [schedule.id], values)


def delete(tx: Tx, schedule: StoredSchedule) -> None:
    tx.execute(f"DELETE FROM {{{_TABLES[schedule.shared]}}} WHERE id = ?", schedule.id)


def has_open_job(tx: Tx, handler: str) -> bool:
    sql = f"SELECT 1 FROM {{jobs:idx_handler_status}} WHERE handler = ? AND {exact(tx, 'handler')} = ? AND {OPEN}"
    return bool(tx.all(sql + " LIMIT 1", handler, handler))


def _alike(tx: Tx, shared: bool, handler: str, key: str, *, lock: bool = False) -> list[StoredSchedule]:
    """The rows that the table's unique index takes for this schedule."""
    locking = " {for_update}" * lock
    if shared:
        return [] if key else _select(tx, shared, "handler = ?" + locking, handler)
    return _select(tx, shared, "handler = ? AND schedule_key = ?" + locking, handler, key)


def _columns(timetable: Timetable, shared: bool) -> Row:
    return {name: value for name, value in timetable._asdict().items() if not (shared and name in _ONLY_OURS)}


def _select(tx: Tx, shared: bool, where: str, *params: Any) -> list[StoredSchedule]:
    return [
        StoredSchedule(
            row["id"],
            shared,
            Timetable(**{name: row[name] for name in Timetable._fields if name in row}),
            # The driver gives MySQL's zero date as text.
            row["next_run"] if isinstance(row["next_run"], datetime) else datetime(1970, 1, 1),
            row["last_run"],
            bool(row["enabled"]),
            row["created_at"],
            row.get("last_job"),
        )
        for row in tx.rows(f"SELECT * FROM {{{_TABLES[shared]}}} WHERE {where}", *params)
    ]
