"""Reads a run's journal forwards, a page at a time, and holds the function's requests against it."""

from math import inf

from ... import store
from ...durable.requests import JournalMismatch
from ...engine.journal import Entry, Signature
from ...store.database import Database

_PAGE = 200


class JournalReader:
    def __init__(self, db: Database, run_id: int) -> None:
        self._db = db
        self._run_id = run_id
        self._page: dict[int, Entry] = {}
        self._read_to: float = 0

    def match(self, position: int, signature: Signature, older_digest: str | None) -> Entry | None:
        """The entry at a position, if there is one. Raises if it is that of another operation."""
        self._read(position)
        entry = self._page.get(position)
        if entry and entry.digest not in (signature.digest, older_digest):
            others = ", with other arguments" if entry.label == signature.label else ""
            raise mismatch(entry, f"calls {signature.label}{others}")
        return entry

    def first_from(self, position: int) -> Entry | None:
        self._read(position)
        return next((entry for entry in self._page.values() if entry.position >= position), None)

    def _read(self, position: int) -> None:
        if position > self._read_to:
            entries = self._db.read(lambda tx: store.journal.page(tx, self._run_id, position, _PAGE))
            self._page = {entry.position: entry for entry in entries}
            self._read_to = entries[-1].position if len(entries) == _PAGE else inf


def mismatch(entry: Entry, instead: str) -> JournalMismatch:
    return JournalMismatch(
        f"The function no longer matches its journal. Operation {entry.position} was {entry.label}, "
        f"and now it {instead}. Make it do what it did before, and then retry the run."
    )
