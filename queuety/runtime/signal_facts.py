"""Reads the signals that a wait may use, and those that came after it expired."""

from itertools import chain

from .. import store
from ..compat.events import recorded_state
from ..compat.signals import Signal
from ..engine.run import Run
from ..values import limits
from ..values.definitions import SignalWait
from ..workflows.facts import Facts
from ..workflows.steps.signal_wait import EXPIRED, SignalWaitRules
from ..workflows.used_signals import UsedSignals
from .runs import Runs

_FIRST_PAGE = 24


def read(runs: Runs, run: Run, step: SignalWait, facts: Facts) -> None:
    """Only the oldest that are not known to be used, if they end the wait."""
    tx, wait, used = runs.tx, SignalWaitRules(step), UsedSignals.of(run)
    rivals = wait.rivals(run)
    by_floor: dict[int, list[str]] = {}
    for name in {name for each in (step, *rivals) for name in each.signals}:
        by_floor.setdefault(used.floors.get(name, 0), []).append(name)
    left = store.signals.with_ids(tx, run.id, used.left) if used.left else ()
    may_pass_over = wait.has_expired(run) or (run.is_durable and not run.is_waiting)
    for most in (limits.ID,) if may_pass_over else (_FIRST_PAGE, limits.ID):
        pages = [store.signals.after(tx, run.id, names, floor, most) for floor, names in by_floor.items()]
        end = min((page[-1][0] for page in pages if len(page) == most), default=limits.ID)
        rows = sorted({row for row in chain(left, *pages) if row[0] <= end})
        unused = [signal_id for signal_id, name, _ in rows if not used.has(signal_id, name)]
        by = store.actions.senders(tx, run.id, unused[0]) if unused and run.is_durable else {}
        facts.signals = [Signal.read(signal_id, name, text, by.get(signal_id)) for signal_id, name, text in rows]
        facts.settled_passes = {each.index: _passes(runs, run, each, used) for each in rivals if unused}
        if end == limits.ID or wait.needs_no_later_signal(run, facts):
            return


def late(runs: Runs, run: Run) -> dict[int, str]:
    """By id, a warning for each signal that the plugin has stored for a wait that had expired."""
    if not (names := tuple(run.state.map_note(EXPIRED))):
        return {}
    step, facts = SignalWait(signals=names), Facts()
    read(runs, run, step, facts)
    return SignalWaitRules(step).late(run, facts)


def _passes(runs: Runs, run: Run, wait: SignalWait, used: UsedSignals) -> dict[int, dict[str, object]]:
    after = used.passes.get(str(wait.index), 0)
    found = store.waits.settled_passes(runs.tx, run.id, wait.index, after, states=bool(wait.correlation_key))
    return {event_id: recorded_state(state) or {} for event_id, state in found.items()}
