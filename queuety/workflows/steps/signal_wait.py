"""Waiting for signals, which includes approvals, decisions and input.

A signal is used once. The table has no column for that, so the ids that Python uses are noted in the state.
PHP always uses the oldest match, so what it has used follows from the waits that have settled.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ... import store
from ...jobs.results import COMPLETED, Result, Verdict
from ...runtime.unit import Unit
from ...values import limits, phpjson, stored_options
from ...values.errors import InvalidArgument
from ...values.options import JobOptions
from ...values.statuses import WorkflowStatus
from .. import advance
from ..attempt import StepAttempt
from ..run import NOTES, Run, public
from .wait import Wait


class Signal(NamedTuple):
    id: int
    name: str
    payload: Any


class SignalWait(Wait):
    type = "wait_for_signal"
    wait_type = "signal"
    parked_status = WorkflowStatus.WAITING_FOR_SIGNAL

    @cached_property
    def names(self) -> list[str]:
        stored = self.raw.get("signal_names")
        listed = phpjson.as_list(stored) if isinstance(stored, (dict, list)) else [self.raw.get("signal_name")]
        return list(dict.fromkeys(filter(None, map(stored_options.name, listed))))

    @property
    def mode(self) -> str:
        return self.raw["wait_mode"] if self.raw.get("wait_mode") in ("any", "quorum") else "all"

    @property
    def match_payload(self) -> dict[str, Any]:
        return phpjson.as_map(self.raw.get("match_payload"))

    @property
    def outcomes(self) -> dict[str, Any]:
        """For a decision: signal name to outcome."""
        return phpjson.as_map(self.raw.get("decision_map"))

    def validate(self, unit: Unit, defaults: JobOptions) -> None:
        if not self.names:
            raise InvalidArgument("A wait for signals needs at least one name.")
        for name in self.names:
            limits.text(name, "signal's name", limits.NAME)

    def perform(self, unit: Unit, run: Run, attempt: StepAttempt, result: Result) -> Verdict:
        if not self.reconsider(unit, run):
            details = {"human_wait": self.text("human_wait"), "result_key": self.result_key}
            matching = {"match_payload": self.match_payload, "correlation_key": self.text("correlation_key")}
            self.park(unit, run, self.mode, self.names, details | matching)
        attempt.complete(unit, result)
        return COMPLETED

    def is_over(self, unit: Unit, run: Run) -> bool:
        return bool(self._choose(self.matches(unit, run)))

    def reconsider(self, unit: Unit, run: Run) -> bool:
        chosen = self._choose(self.matches(unit, run))
        if not chosen:
            return False
        output = self._output(chosen)
        decided = advance.decide(run, public(output))
        used = {"run": run.id, "ids": [*used_ids(run), *(signal.id for signal in chosen)]}
        decided.state[NOTES] = phpjson.as_map(decided.state.get(NOTES)) | {"signals": used}
        self.settle(unit, run, output, decided)
        return True

    def matches(self, unit: Unit, run: Run) -> list[Signal]:
        """For each name, the oldest unused signal that fits, in order of arrival."""
        signals = self._received(unit, run)
        if not signals:
            return []
        used = set(used_ids(run))
        for step in run.steps():
            if isinstance(step, SignalWait) and not set(step.names).isdisjoint(self.names):
                used |= step._oldest_of_settled_passes(unit, run)
        return self._first_fits((signal for signal in signals if signal.id not in used), run.state)

    def accepts(self, payload: Any, state: dict[str, Any]) -> bool:
        data, key = phpjson.as_map(payload), self.text("correlation_key")
        correlates = key is None or (key in data and key in state and phpjson.equal(data[key], state[key]))
        return correlates and _contains(data, self.match_payload)

    def wait_details(self, unit: Unit, run: Run) -> dict[str, Any]:
        matched = [signal.name for signal in self.matches(unit, run)]
        key = self.text("correlation_key")
        return {
            "step_name": self.name,
            "result_key": self.result_key,
            "human_wait": self.text("human_wait"),
            "match_payload": self.match_payload,
            "matched": matched,
            "remaining": [name for name in self.names if name not in matched],
            "correlation_key": key,
            "correlation_value": run.state.get(key) if key else None,
            "wait_mode": self.mode,
        }

    def explain(self, unit: Unit, run: Run) -> str | None:
        if run.status is not self.parked_status:
            return None
        details = self.wait_details(unit, run)
        required = dict(self.match_payload)
        if key := details["correlation_key"]:
            required[key] = details["correlation_value"]
        data = f" with data that has {phpjson.unescape_slashes(phpjson.encode(required))}" if required else ""
        names = (" or " if self.mode == "any" else " and ").join(
            f"'{name}'" for name in details["remaining"] or self.names
        )
        command = {"approval": "approve", "decision": "approve", "input": "input"}.get(details["human_wait"])
        how = f"{command} {run.id}" if command else f"signal {run.id} NAME"
        return f"Waiting for the signal {names}{data}. Send it with `queuety workflow {how}`."

    def _received(self, unit: Unit, run: Run) -> list[Signal]:
        rows = store.signals.named(unit.tx, run.id, self.names)
        return [Signal(each, name, _payload(text)) for each, name, text in rows if name in self.names]

    def _oldest_of_settled_passes(self, unit: Unit, run: Run) -> set[int]:
        by_state = self.text("correlation_key") is not None
        passes = store.history.settled_signal_waits(unit.tx, run.id, self.index, states=by_state)
        signals = self._received(unit, run) if passes else []
        states = (phpjson.as_map(phpjson.decode_or_text(text)) for text in passes)
        return {signal.id for state in states for signal in self._choose(self._first_fits(signals, state))}

    def _first_fits(self, signals: Iterable[Signal], state: dict[str, Any]) -> list[Signal]:
        first: dict[str, Signal] = {}
        for signal in signals:
            if self.accepts(signal.payload, state):
                first.setdefault(signal.name, signal)
        return list(first.values())

    def _choose(self, fits: list[Signal]) -> list[Signal]:
        """The signals that end the wait, in the order of the step's names. Empty if it does not end."""
        if self.mode == "any":
            return fits[:1]
        return sorted(fits, key=lambda signal: self.names.index(signal.name)) if len(fits) == len(self.names) else []

    def _output(self, chosen: list[Signal]) -> dict[str, Any]:
        first, key = chosen[0], self.result_key
        if self.outcomes:
            outcome = stored_options.first(self.outcomes.get(first.name), first.name)
            if key:
                return {key: {"outcome": outcome, "signal": first.name, "data": first.payload}}
            verdict = {"decision_outcome": outcome, "decision_signal": first.name}
            # The sender's data must not be able to overturn the decision.
            return verdict | public(phpjson.as_map(first.payload)) | verdict
        if key:
            return {key: first.payload if len(self.names) == 1 else {signal.name: signal.payload for signal in chosen}}
        return {name: value for signal in chosen for name, value in public(phpjson.as_map(signal.payload)).items()}


def used_ids(run: Run) -> list[int]:
    """The note names its run, since a copy that PHP makes has signals with other ids."""
    note = phpjson.as_map(run.note("signals"))
    return [each for each in phpjson.as_list(note.get("ids")) if type(each) is int] if note.get("run") == run.id else []


def _payload(text: str) -> Any:
    value = phpjson.decode_or_text(text)
    return value if isinstance(value, (dict, list)) else []


def _contains(data: dict[str, Any], wanted: dict[str, Any]) -> bool:
    for key, value in wanted.items():
        if key not in data:
            return False
        if isinstance(value, (dict, list)):
            if not isinstance(data[key], (dict, list)) or not _contains(
                phpjson.as_map(data[key]), phpjson.as_map(value)
            ):
                return False
        elif not phpjson.equal(data[key], value):
            return False
    return True
