"""`py_items` and `py_item_marks`: the results and failures of the items of a large `for_each`."""

import re
from collections.abc import Collection, Mapping

from ..values.rows import ItemMarks
from .tx import Tx

_RUN_OF_DIGITS = re.compile("f{8,}|0{8,}")
_COUNTED_DIGIT = re.compile(r"(.)\((\d+)\)")


def add(tx: Tx, workflow_id: int, entries: Mapping[int, str], marks: ItemMarks) -> None:
    """`marks` count these entries too."""
    if entries:
        # An item that failed may have been retried.
        tx.send("DELETE FROM {py_items} WHERE workflow_id = ? AND item_index IN (??)", workflow_id, entries)
    rows = [(workflow_id, index, entry) for index, entry in entries.items()]
    tx.insert_many("py_items", ("workflow_id", "item_index", "entry"), rows)
    values = marks._asdict() | {"bits": _encode_bits(marks.bits), "failed_bits": _encode_bits(marks.failed_bits)}
    tx.upsert("py_item_marks", {"workflow_id": workflow_id, **values}, keys=["workflow_id"], update=list(values))


def marks_of(tx: Tx, workflow_ids: Collection[int]) -> dict[int, ItemMarks]:
    sql = f"SELECT workflow_id, {', '.join(ItemMarks._fields)} FROM {{py_item_marks}} WHERE workflow_id IN (??)"
    rows = tx.all(sql + " {latest}", workflow_ids)
    return {run_id: ItemMarks(_decode_bits(bits), _decode_bits(failed), *rest) for run_id, bits, failed, *rest in rows}


def of_run(tx: Tx, workflow_id: int) -> list[str]:
    return tx.column("SELECT entry FROM {py_items} WHERE workflow_id = ?", workflow_id)


def among(tx: Tx, workflow_id: int, indexes: Collection[int]) -> dict[int, str]:
    sql = "SELECT item_index, entry FROM {py_items} WHERE workflow_id = ? AND item_index IN (??)"
    return dict(tx.all(sql, workflow_id, indexes))


def clear(tx: Tx, workflow_id: int) -> None:
    tx.send("DELETE FROM {py_items} WHERE workflow_id = ?", workflow_id)
    tx.send("DELETE FROM {py_item_marks} WHERE workflow_id = ?", workflow_id)


def _encode_bits(bits: int) -> str:
    """In hex, with `f(20)` for twenty times `f`. Items end more or less in their order, so that stays short."""
    return _RUN_OF_DIGITS.sub(lambda run: f"{run[0][0]}({len(run[0])})", f"{bits:x}")


def _decode_bits(text: str | None) -> int:
    return int(_COUNTED_DIGIT.sub(lambda run: run[1] * int(run[2]), text or "0"), 16)
