"""Which of a run's signals are used. The table has no column for that, so it is a note in the state."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..compat.signals import Signal, UsedNote
from ..engine.run import Run

NOTE = "signals"

_ABOVE_FLOOR = 8
"""How many used signals stay above the floor. The plugin stores one before it locks the run, so they can come late."""
_ALWAYS_LISTED = 200
"""How many signals stay in `ids` even below the floor, since a worker of an earlier release reads only `ids`."""


class UsedSignals:
    def __init__(self, run_id: int, note: Mapping[str, Any]) -> None:
        stored = UsedNote.read(note)
        self._run_id = run_id
        self.ids = dict.fromkeys(stored.ids)
        self.floors = stored.floors
        """By name: the id up to which all signals are used, but for those in `left`. They are not read again."""
        self.left = set(stored.left)
        self.passes = stored.passes
        """By the index of a wait: the event of the last pass whose signals are counted here."""

    @classmethod
    def of(cls, run: Run) -> "UsedSignals":
        """The note names its run, since a copy that PHP makes has signals with other ids."""
        note = run.state.map_note(NOTE)
        return cls(run.id, note if note.get("run") == run.id else {})

    def has(self, signal_id: int, name: str) -> bool:
        return signal_id in self.ids or (signal_id <= self.floors.get(name, 0) and signal_id not in self.left)

    def add(self, ids: Iterable[int]) -> None:
        self.ids |= dict.fromkeys(ids)

    def raise_floors(self, names: Collection[str], read: Sequence[Signal]) -> None:
        """`read` has, up to its last, each signal of these names that is above its floor or in `left`."""
        own = [signal for signal in read if signal.name in names]
        covered = [signal.id for signal in own if self.has(signal.id, signal.name)][:-_ABOVE_FLOOR]
        if covered:
            passed = {signal.id for signal in own if signal.id <= covered[-1]}
            self.left = (self.left | passed).difference(covered)
            self.floors |= {name: max(covered[-1], self.floors.get(name, 0)) for name in names}
            for each in passed.intersection([*self.ids][_ALWAYS_LISTED:]):
                del self.ids[each]

    def written(self) -> dict[str, Any]:
        parts = {"ids": [*self.ids], "floors": self.floors, "left": sorted(self.left), "passes": self.passes}
        return {"run": self._run_id} | {key: part for key, part in parts.items() if part}


def pass_over(run: Run, ids: Collection[int]) -> None:
    """Count these signals as used."""
    if ids:
        used = UsedSignals.of(run)
        used.add(ids)
        run.state.set_note(NOTE, used.written())
