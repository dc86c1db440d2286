"""Waiting for signals, which includes approvals, decisions and input.

A signal is used once. The table has no column for that, so the ids that Python uses are noted in the state.
PHP always uses the oldest match, so what it has used follows from the waits that have settled.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ...compat import phpjson
from ...compat.arrays import as_map
from ...compat.options import whole
from ...compat.state import public
from ...engine import mistakes
from ...engine.changes import Context
from ...engine.invoke import Result
from ...engine.join import Join
from ...engine.run import Run
from ...jobs.attempt import Verdict
from ...values import codec, fields, limits
from ...values.definitions import SignalWait
from ...values.errors import InvalidArgument
from ...values.options import JobOptions
from ...values.statuses import WorkflowStatus
from ...values.waits import WaitVisit
from ..facts import Facts, Reads, Signal
from ..step_job import StepJob
from .wait import Satisfied, WaitRules, parked_at, visit_id

EXPIRED = "expired"
"""A note: by signal, the wait for it that expired. It stays until the run waits for that signal again."""

_COMMANDS = {"approval": "approve", "decision": "approve", "input": "input"}


class SignalWaitRules(WaitRules[SignalWait], of=SignalWait):
    wait_type = "signal"
    parked_status = WorkflowStatus.WAITING_FOR_SIGNAL

    @property
    def is_gate(self) -> bool:
        return self.step.gate is not None

    @property
    def title(self) -> str:
        return (self.step.title or self.step.label)[: limits.NAME]

    def validate(self, ctx: Context, defaults: JobOptions) -> None:
        if not self.step.signals:
            raise InvalidArgument("A wait for signals needs at least one name.")
        for name in self.step.signals:
            limits.text(name, "signal's name", limits.NAME)

    def reads(self, run: Run, job: StepJob | None) -> Reads:
        return Reads(signals=[self.step] if self.owner else self._rivals(run))

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        if self.step.correlation_key:
            self.has_key(ctx, run, self.step.correlation_key, "no signal can match")
        # Python refuses a late signal, but the plugin stores it. It must not answer this pass.
        expired = run.state.maps_in_note(EXPIRED)
        last = {name: whole(expired[name].get("last_signal")) or 0 for name in self.step.signals if name in expired}
        pass_over(run, [signal.id for signal in facts.signals if signal.id > last.get(signal.name, signal.id)])
        return super().perform(ctx, run, facts, job, result)

    def subscribe(self, ctx: Context, run: Run) -> tuple[list[str], dict[str, Any]]:
        step = self.step
        for key in (key for key in step.show if key not in run.state.public):
            mistakes.warn(
                ctx, run, f"Step {step.label} shows state[{key!r}], which is missing, so the person sees no value."
            )
        run.state.set_note(EXPIRED, self._other_expiries(run))
        matching: dict[str, Any] = {"match_payload": step.match_payload, "correlation_key": step.correlation_key}
        return list(step.signals), {"human_wait": step.gate, "result_key": step.result_key} | matching

    def check(self, run: Run, facts: Facts) -> Satisfied | None:
        chosen = self._choose(self._matches(run, facts))
        used = {"run": run.id, "ids": [*used_ids(run), *(signal.id for signal in chosen)]}
        notes = {"signals": used, EXPIRED: self._other_expiries(run)}
        return Satisfied(self._output(chosen), notes, chosen[0].by) if chosen else None

    def note_expiry(self, run: Run, facts: Facts, visit: WaitVisit) -> None:
        last = max((signal.id for signal in facts.signals), default=0)
        entry = {"title": self.title, "at": str(visit.expires_at), "is_gate": self.is_gate, "last_signal": last}
        run.state.set_note(EXPIRED, run.state.map_note(EXPIRED) | dict.fromkeys(self.step.signals, entry))

    def filled(self, data: Any) -> Any:
        """A signal's data, checked against the fields that the wait asks for."""
        step = self.step
        if not step.fields:
            return data
        return fields.filled(step.fields, as_map(data), [*step.match_payload, step.correlation_key])

    def accepts(self, payload: Any, state: Mapping[str, Any]) -> bool:
        data, key = as_map(payload), self.step.correlation_key
        correlates = key is None or (key in data and key in state and phpjson.equal(data[key], state[key]))
        return correlates and phpjson.contains(data, self.step.match_payload)

    def wait_details(self, run: Run, facts: Facts) -> dict[str, Any]:
        step, matched = self.step, [signal.name for signal in self._matches(run, facts)]
        return {
            "step_name": step.name,
            "result_key": step.result_key,
            "human_wait": step.gate,
            "match_payload": step.match_payload,
            "matched": matched,
            "remaining": [name for name in step.signals if name not in matched],
            "correlation_key": step.correlation_key,
            "correlation_value": run.state.get(step.correlation_key) if step.correlation_key else None,
            "wait_mode": step.mode,
        }

    def explain(self, run: Run, facts: Facts) -> str | None:
        if run.status is not self.parked_status:
            return None
        step, required = self.step, dict(self.step.match_payload)
        if step.correlation_key:
            required[step.correlation_key] = run.state.get(step.correlation_key)
        data = f" with data that has {codec.encode(required)}" if required else ""
        remaining = self.wait_details(run, facts)["remaining"] or step.signals
        names = (" or " if step.mode == "any" else " and ").join(f"'{name}'" for name in remaining)
        how = f"signal {run.id} NAME"
        if step.gate in _COMMANDS:
            how = f"{_COMMANDS[step.gate]} {run.id} --gate {visit_id(run, facts)}"
        return f"Waiting for the signal {names}{data}. Send it with `queuety workflow {how}`."

    def _other_expiries(self, run: Run) -> dict[str, Any] | None:
        return {
            name: entry for name, entry in run.state.map_note(EXPIRED).items() if name not in self.step.signals
        } or None

    def _rivals(self, run: Run) -> list[SignalWait]:
        """The waits that listen for any of the same signals, this one included."""
        own = set(self.step.signals)
        return [step for step in run.steps() if isinstance(step, SignalWait) and not own.isdisjoint(step.signals)]

    def _matches(self, run: Run, facts: Facts) -> list[Signal]:
        """For each name, the oldest unused signal that fits, in order of arrival."""
        used = set(used_ids(run))
        for rival in map(SignalWaitRules, self._rivals(run)):
            for state in facts.settled_passes.get(rival.step.index, ()):
                used.update(signal.id for signal in rival._choose(rival._first_fits(facts.signals, state)))
        return self._first_fits((signal for signal in facts.signals if signal.id not in used), run.state.values)

    def _first_fits(self, signals: Iterable[Signal], state: Mapping[str, Any]) -> list[Signal]:
        first: dict[str, Signal] = {}
        for signal in signals:
            if signal.name in self.step.signals and self.accepts(signal.payload, state):
                first.setdefault(signal.name, signal)
        return list(first.values())

    def _choose(self, fits: list[Signal]) -> list[Signal]:
        """The signals that end the wait, in the order of the step's names. Empty if it does not end."""
        join = Join(len(self.step.signals), len(fits), mode="any" if self.step.mode == "any" else "all")
        chosen = fits[: join.needed] if join.is_met else []
        return sorted(chosen, key=lambda signal: self.step.signals.index(signal.name))

    def _output(self, chosen: list[Signal]) -> dict[str, Any]:
        step, first, key = self.step, chosen[0], self.step.result_key
        if step.outcomes:
            outcome = first.name if step.outcomes.get(first.name) is None else step.outcomes[first.name]
            if key:
                return {key: {"outcome": outcome, "signal": first.name, "data": first.payload}}
            verdict = {"decision_outcome": outcome, "decision_signal": first.name}
            # The sender's data must not be able to overturn the decision.
            return verdict | public(as_map(first.payload)) | verdict
        if key:
            return {key: first.payload if len(step.signals) == 1 else {each.name: each.payload for each in chosen}}
        return {name: value for signal in chosen for name, value in public(as_map(signal.payload)).items()}


def listening(run: Run, name: str) -> SignalWaitRules | None:
    """The wait at which a run is parked, if it is for this signal."""
    wait = parked_at(run)
    return wait if isinstance(wait, SignalWaitRules) and name in wait.step.signals else None


def next_listening(run: Run, name: str) -> SignalWaitRules | None:
    """The first step ahead that waits for this signal."""
    ahead = (step for step in run.steps()[run.current_step :] if isinstance(step, SignalWait))
    return next((SignalWaitRules(step) for step in ahead if name in step.signals), None)


def pass_over(run: Run, ids: list[int]) -> None:
    """Count these signals as used."""
    if ids:
        run.state.set_note("signals", {"run": run.id, "ids": list(dict.fromkeys([*used_ids(run), *ids]))})


def used_ids(run: Run) -> list[int]:
    """The note names its run, since a copy that PHP makes has signals with other ids."""
    is_its_own = run.state.map_note("signals").get("run") == run.id
    return [each for each in run.state.list_in_note("signals", "ids") if type(each) is int] if is_its_own else []
