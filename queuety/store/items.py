"""The `py_items` table: the results of a run's current `for_each` step, when they are kept out of its state."""

from collections.abc import Mapping

from .tx import Tx


def add(tx: Tx, workflow_id: int, entries: Mapping[int, str]) -> None:
    rows = [(workflow_id, index, entry) for index, entry in entries.items()]
    tx.insert_many("py_items", ("workflow_id", "item_index", "entry"), rows)


def of_run(tx: Tx, workflow_id: int) -> dict[int, str]:
    return dict(tx.all("SELECT item_index, entry FROM {py_items} WHERE workflow_id = ?", workflow_id))


def clear(tx: Tx, workflow_id: int) -> None:
    tx.execute("DELETE FROM {py_items} WHERE workflow_id = ?", workflow_id)
