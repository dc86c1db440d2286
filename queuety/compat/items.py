"""The items of a `for_each` step, with their results and failures.

They are kept in the state's `_for_each_steps`, where PHP reads them too. For a large step that PHP cannot reach, the
results and failures go to a table instead, and the state need not be written until the step settles.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..values.rows import ItemMarks
from .arrays import as_array, as_list, as_map, read_map
from .options import whole
from .state import State

_KEY = "_for_each_steps"
_OUTSIDE = "_py_outside"

Entry = dict[str, Any]
"""A result or a failure, as the step's output lists it."""


class FailedItem(NamedTuple):
    step: int
    position: int
    item: Any
    error: Any
    job_id: int | None


class Items:
    """Read once for a transaction and saved once, however many results it takes in."""

    def __init__(self, run_id: int, step_index: int, stored: dict[str, Any], marks: ItemMarks | None = None) -> None:
        self.step_index = step_index
        self.items = as_list(stored.get("items"))
        self.unsaved: dict[int, Entry] = {}
        """Entries that have yet to go to the table."""
        marks = marks or ItemMarks()
        # A fork or a replay by PHP copies the state, but not the table's rows.
        self.bits = marks.bits if stored.get(_OUTSIDE) == run_id else None
        """One for each result that is in the table. None if the results are kept in the state."""
        self.failed_bits = 0 if self.bits is None else marks.failed_bits
        self._results = _by_index(stored.get("results"))
        self._failures = _by_index(stored.get("failures"))
        self._run_id = run_id
        self._stored = dict(stored)
        self._is_changed = False

    @classmethod
    def read(cls, state: State, run_id: int, step_index: int, marks: ItemMarks | None = None) -> "Items | None":
        stored = _stored(state, step_index)
        return cls(run_id, step_index, stored, marks) if stored else None

    @classmethod
    def new(cls, run_id: int, step_index: int, items: list[Any]) -> "Items":
        stored = {"initialized": True, "items": items, "results": [], "failures": [], "winner_index": None}
        new = cls(run_id, step_index, stored)
        new._is_changed = True
        return new

    @property
    def is_settled(self) -> bool:
        return self._stored.get("settled") is True

    @property
    def succeeded(self) -> int:
        return len(self._results) + (self.bits or 0).bit_count()

    @property
    def failed(self) -> int:
        return len(self._failures) + self.failed_bits.bit_count()

    @property
    def has_rows(self) -> bool:
        return bool(self.bits or self.failed_bits)

    def has_result(self, index: int) -> bool:
        return index in self._results or bool(self.bits and self.bits >> index & 1)

    def has_failure(self, index: int) -> bool:
        return index in self._failures or (index >= 0 and bool(self.failed_bits >> index & 1))

    def results(self, outside: Mapping[int, Entry]) -> dict[int, Entry]:
        """All results, given the entries in the table."""
        return self._results | {index: entry for index, entry in self._entries(outside) if "output" in entry}

    def failures(self, outside: Mapping[int, Entry]) -> dict[int, Entry]:
        """The table keeps a failure that was forgotten until its item ends again."""
        entries = self._entries(outside) if self.failed_bits else ()
        failed = {index: entry for index, entry in entries if "output" not in entry and self.has_failure(index)}
        return self._failures | failed

    def failed_items(self, indexes: Iterable[int], stored: Mapping[int, str]) -> list[FailedItem]:
        """These items with their errors, given the texts of their entries in the table."""
        failures = self.failures({index: read_map(text) for index, text in stored.items()})
        entries = {index: failures.get(index, {}) for index in indexes}
        return [
            FailedItem(self.step_index, index, self.items[index], each.get("error_message"), _job_id(each))
            for index, each in entries.items()
        ]

    def _entries(self, outside: Mapping[int, Entry]) -> Iterable[tuple[int, Entry]]:
        return {**outside, **self.unsaved}.items() if self.has_rows else ()

    def winner(self, results: dict[int, Entry]) -> Entry | None:
        """The result that came first."""
        index = self._stored.get("winner_index")
        return results.get(index) if type(index) is int else next(iter(results.values()), None)

    def add_result(self, entry: Entry) -> None:
        index = entry["index"]
        if self.bits is None:
            self._results[index], self._is_changed = entry, True
        else:
            self.unsaved[index] = entry
            self.bits |= 1 << index
            self.failed_bits &= ~(1 << index)
        if self._failures.pop(index, None) is not None:
            self._is_changed = True
        if self._stored.get("winner_index") is None:
            self._stored["winner_index"], self._is_changed = index, True
        self.mark(settled=False)

    def add_failure(self, entry: Entry) -> None:
        index = entry["index"]
        if self.bits is None or index in self._failures:
            self._failures[index], self._is_changed = entry, True
        else:
            self.unsaved[index] = entry
            self.failed_bits |= 1 << index
        self.mark(settled=False)

    def forget_failures(self, indexes: list[int] | None = None) -> None:
        """Those of these items, or by default all."""
        if indexes is None:
            self._failures, self.failed_bits = {}, 0
        for index in indexes or ():
            self._failures.pop(index, None)
            self.failed_bits &= ~(1 << index)
        self._is_changed = True
        self.mark(settled=False)

    def mark(self, *, settled: bool) -> None:
        if self._stored.get("settled") is not settled:
            self._stored["settled"], self._is_changed = settled, True

    def move_outside(self) -> None:
        """Use the table from now on, for the results so far too."""
        self.bits, self.unsaved = sum(1 << index for index in self._results), self._results
        self._results, self._is_changed = {}, True

    def move_inside(self, outside: Mapping[int, Entry]) -> None:
        """Stop using the table, and keep its entries in the state."""
        self._results = self.results(outside)
        self.leave_table(outside)

    def leave_table(self, outside: Mapping[int, Entry]) -> None:
        """Stop using the table, and keep only its failures."""
        if self.bits is not None:
            self._failures = self.failures(outside)
            self.bits, self.failed_bits, self.unsaved, self._is_changed = None, 0, {}, True

    def save(self, state: State) -> None:
        if not self._is_changed:
            return
        stored = self._stored | {"results": as_array(self._results), "failures": as_array(self._failures)}
        stored.pop(_OUTSIDE, None)
        if self.bits is not None:
            stored[_OUTSIDE] = self._run_id
        state.set(_KEY, as_array(as_map(state.get(_KEY)) | {str(self.step_index): stored}))
        self._is_changed = False


def are_outside(state: State, run_id: int, step_index: int) -> bool:
    return _KEY in state.values and _stored(state, step_index).get(_OUTSIDE) == run_id


def drop(state: State, step_index: int) -> None:
    others = dict(as_map(state.get(_KEY)))
    if others.pop(str(step_index), None) is not None:
        state.set(_KEY, others or None)


def _job_id(entry: Entry) -> int | None:
    return whole(entry.get("job_id"), 1)


def _stored(state: State, step_index: int) -> dict[str, Any]:
    stored = as_map(state.get(_KEY)).get(str(step_index))
    return stored if isinstance(stored, dict) and stored.get("initialized") else {}


def _by_index(stored: Any) -> dict[int, Entry]:
    """An entry's own `index` counts before its position."""
    entries = {}
    for position, entry in stored.items() if isinstance(stored, dict) else enumerate(as_list(stored)):
        if isinstance(entry, dict):
            index = entry.get("index")
            if type(index) is int or str(position).isdecimal():
                entries[index if type(index) is int else int(position)] = entry
    return entries
