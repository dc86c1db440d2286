"""The bookkeeping of a `for_each` step: its items, and how each has fared.

It lives in `_for_each_steps`, where PHP reads it too. For a large step that PHP cannot reach, the results go
to a table instead, and the state need not be written until the step settles.
"""

from typing import Any

from ... import store
from ...runtime.unit import Unit
from ...values import phpjson
from ..run import Run

BOOKS_KEY = "_for_each_steps"
_OUTSIDE_KEY = "_py_outside"

Entry = dict[str, Any]


class ItemBook:
    """Read once for a transaction and saved once, however many items it records."""

    def __init__(self, run: Run, step_index: int, raw: dict[str, Any]) -> None:
        self.step_index = step_index
        self.items = phpjson.as_list(raw.get("items"))
        self.results = _by_index(raw.get("results"))
        self.failures = _by_index(raw.get("failures"))
        self._run = run
        self._raw = raw
        self._changed = False
        self._unsaved: dict[int, Entry] = {}
        self._bits: int | None = None
        """One for each result that is outside the state. None if they are kept inside."""

    @classmethod
    def of(cls, unit: Unit, run: Run, step_index: int) -> "ItemBook | None":
        book: ItemBook | None = run.scratch.get(cls)
        if book and book.step_index == step_index:
            return book
        raw = _raw_book(run, step_index)
        if not raw:
            return None
        book = run.scratch[cls] = cls(run, step_index, dict(raw))
        if raw.get(_OUTSIDE_KEY) == run.id:  # A fork or a replay by PHP copies the state, but not the rows.
            book._bits = store.items.bits_of(unit.tx, run.id)
        return book

    @classmethod
    def fresh(cls, run: Run, step_index: int, items: list[Any]) -> "ItemBook":
        """A book for a new pass. It is not part of the run until `open` is called."""
        raw = {"initialized": True, "items": items, "results": [], "failures": [], "winner_index": None}
        return cls(run, step_index, raw)

    @classmethod
    def drop(cls, run: Run, step_index: int) -> None:
        books = dict(phpjson.as_map(run.state.get(BOOKS_KEY)))
        if (book := run.scratch.get(cls)) and book.step_index == step_index:
            del run.scratch[cls]
        if books.pop(str(step_index), None) is not None:
            run.set_private(BOOKS_KEY, books or None)

    def open(self, unit: Unit, *, outside: bool) -> None:
        self._run.scratch[ItemBook], self._changed = self, True
        if outside:
            store.items.clear(unit.tx, self._run.id)
            self._bits = 0

    @property
    def is_settled(self) -> bool:
        return self._raw.get("settled") is True

    @property
    def succeeded(self) -> int:
        return len(self.results) + (self._bits or 0).bit_count()

    def has_result(self, index: int) -> bool:
        return index in self.results or bool(self._bits and self._bits >> index & 1)

    def add_result(self, entry: Entry) -> None:
        index = entry["index"]
        if self._bits is None:
            self.results[index], self._changed = entry, True
        else:
            self._unsaved[index] = entry
            self._bits |= 1 << index
        if self.failures.pop(index, None) is not None:
            self._changed = True
        if self._raw.get("winner_index") is None:
            self._raw["winner_index"], self._changed = index, True
        self.mark(settled=False)

    def add_failure(self, entry: Entry) -> None:
        self.failures[entry["index"]], self._changed = entry, True
        self.mark(settled=False)

    def forget_failures(self) -> None:
        self.failures, self._changed = {}, True
        self.mark(settled=False)

    def mark(self, *, settled: bool) -> None:
        if self._raw.get("settled") is not settled:
            self._raw["settled"], self._changed = settled, True

    def all_results(self, unit: Unit) -> dict[int, Entry]:
        if self._bits is None:
            return dict(self.results)
        stored = store.items.of_run(unit.tx, self._run.id)
        entries = phpjson.copy_of(f"[{','.join(stored.values())}]")
        return self.results | dict(zip(stored, entries, strict=True)) | self._unsaved

    def winner(self, results: dict[int, Entry]) -> Entry | None:
        index = self._raw.get("winner_index")
        return results.get(index) if type(index) is int else next(iter(results.values()), None)

    def close(self, unit: Unit) -> None:
        """The step has settled. Results that were outside are now in its output, and only there."""
        if self.items:
            self.mark(settled=True)
        if self._bits is not None:
            store.items.clear(unit.tx, self._run.id)
            self._bits, self._unsaved, self._changed = None, {}, True
        self.save(unit)
        self._run.scratch.pop(ItemBook, None)

    def bring_inside(self, unit: Unit) -> None:
        """Put the results in the state, for a copy of the run that must stand alone."""
        if self._bits is not None:
            self.results, self._bits, self._unsaved, self._changed = self.all_results(unit), None, {}, True
            self.save(unit)

    def save(self, unit: Unit) -> None:
        if self._bits and self._unsaved:
            entries = {index: phpjson.encode(entry) for index, entry in self._unsaved.items()}
            store.items.add(unit.tx, self._run.id, entries, self._bits)
            self._unsaved = {}
        if not self._changed:
            return
        raw = self._raw | {"results": _stored(self.results), "failures": _stored(self.failures)}
        raw.pop(_OUTSIDE_KEY, None)
        if self._bits is not None:
            raw[_OUTSIDE_KEY] = self._run.id
        books = phpjson.as_map(self._run.state.get(BOOKS_KEY)) | {str(self.step_index): raw}
        self._run.set_private(BOOKS_KEY, _stored(books))
        self._changed = False


def stored_items(run: Run, step_index: int) -> list[Any]:
    return phpjson.as_list(_raw_book(run, step_index).get("items"))


def _raw_book(run: Run, step_index: int) -> dict[str, Any]:
    raw = phpjson.as_map(run.state.get(BOOKS_KEY)).get(str(step_index))
    return raw if isinstance(raw, dict) and raw.get("initialized") else {}


def _by_index(stored: Any) -> dict[int, Entry]:
    """An entry's own `index` outranks its position."""
    entries = {}
    for position, entry in stored.items() if isinstance(stored, dict) else enumerate(phpjson.as_list(stored)):
        if isinstance(entry, dict):
            index = entry.get("index")
            if type(index) is int or str(position).isdecimal():
                entries[index if type(index) is int else int(position)] = entry
    return entries


def _stored(entries: dict[Any, Any]) -> Any:
    """As PHP stores a map by index. The encoder would do the same, but by its slow path."""
    in_order = all(str(key) == str(position) for position, key in enumerate(entries))
    return list(entries.values()) if in_order else {str(key): entry for key, entry in entries.items()}
