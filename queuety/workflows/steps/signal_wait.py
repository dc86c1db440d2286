"""Waiting for signals, which includes approvals, decisions and input.

A signal is used once. Python notes those that it uses. PHP always uses the oldest match, so what it has used follows
from the waits that have settled.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ...compat import signals
from ...compat.signals import Signal
from ...engine import mistakes
from ...engine.changes import Context
from ...engine.invoke import Result
from ...engine.join import Join
from ...engine.run import Run
from ...jobs.attempt import Verdict
from ...values import codec, limits
from ...values.definitions import SignalWait
from ...values.errors import InvalidArgument
from ...values.options import JobOptions
from ...values.statuses import WorkflowStatus
from ...values.waits import WaitVisit
from ..facts import Facts, Reads
from ..step_job import StepJob
from ..used_signals import NOTE, UsedSignals, pass_over
from .wait import Satisfied, WaitRules, parked_at, visit_id

EXPIRED = "expired"
"""A note: by signal, the wait for it that expired. It stays until the run waits for that signal again."""
GATES = "gates"
"""A note: by a step's index, how many gates it has opened within itself."""

_COMMANDS = {"approval": "approve", "decision": "approve", "input": "input"}
_VERDICT_KEYS = ("decision_outcome", "decision_signal")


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
        return Reads(signals=self.step)

    def perform(self, ctx: Context, run: Run, facts: Facts, job: StepJob, result: Result) -> Verdict:
        if self.step.correlation_key:
            self.has_key(ctx, run, self.step.correlation_key, "no signal can match")
        ignore_late(run, self.late(run, facts))
        return super().perform(ctx, run, facts, job, result)

    def subscribe(self, ctx: Context, run: Run) -> tuple[list[str], dict[str, Any]]:
        step = self.step
        for key in (key for key in step.show if key not in run.state.public):
            mistakes.warn(
                ctx, run, f"Step {step.label} shows state[{key!r}], which is missing, so the person sees no value."
            )
        if self.owner and self.is_gate:
            run.state.set_note(GATES, run.state.map_note(GATES) | {str(step.index): self.gates_opened(run) + 1})
        matching: dict[str, Any] = {"match_payload": step.match_payload, "correlation_key": step.correlation_key}
        return list(step.signals), {"human_wait": step.gate, "result_key": step.result_key} | matching

    def gates_opened(self, run: Run) -> int:
        return run.state.numbers_in_note(GATES).get(str(self.step.index), 0)

    def index(self, ctx: Context, run: Run, visit: WaitVisit, job_id: int) -> None:
        run.state.set_note(EXPIRED, self._other_expiries(run))
        super().index(ctx, run, visit, job_id)

    def check(self, run: Run, facts: Facts) -> Satisfied | None:
        used = self._used(run, facts)
        if not (chosen := self._choose(self._matches(run, facts, used))):
            return None
        # The chosen stay among those that are read, since the next wait takes this pass for one of PHP's.
        used.raise_floors(self.step.signals, facts.signals)
        used.add(signal.id for signal in chosen)
        return Satisfied(self._output(chosen), {NOTE: used.written(), EXPIRED: self._other_expiries(run)}, chosen[0].by)

    def needs_no_later_signal(self, run: Run, facts: Facts) -> bool:
        return all(self._used_by_php(run, facts)) and self.check(run, facts) is not None

    def has_expired(self, run: Run) -> bool:
        return not run.state.map_note(EXPIRED).keys().isdisjoint(self.step.signals)

    def late(self, run: Run, facts: Facts) -> dict[int, str]:
        """By id, a warning for each signal that came after the wait expired. Only the plugin stores such a one."""
        expired, used = run.state.maps_in_note(EXPIRED), self._used(run, facts)
        return {
            signal_id: f"The signal {name!r} from PHP came after the wait {expired[name].get('title')!r} had expired, "
            "and was ignored. To have such a sender told, run `queuety wordpress bridge`."
            for signal_id, name, *_ in facts.signals
            if name in expired and name in self.step.signals and not used.has(signal_id, name)
            if signal_id > signals.last_in_time(expired[name])
        }

    def note_expiry(self, run: Run, facts: Facts, visit: WaitVisit) -> None:
        last = max((signal.id for signal in facts.signals), default=0)
        entry = {"title": self.title, "at": str(visit.expires_at), "is_gate": self.is_gate, "last_signal": last}
        run.state.set_note(EXPIRED, run.state.map_note(EXPIRED) | dict.fromkeys(self.step.signals, entry))

    def result_keys(self, facts: Facts) -> Collection[str]:
        verdict = _VERDICT_KEYS if self.step.outcomes and not self.step.result_key else ()
        return {*super().result_keys(facts), *verdict}

    def wait_details(self, run: Run, facts: Facts) -> dict[str, Any]:
        step, matched = self.step, [signal.name for signal in self._matches(run, facts, self._used(run, facts))]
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

    def rivals(self, run: Run) -> list[SignalWait]:
        """The steps that listen for any of the same signals, this one included."""
        own = set(self.step.signals)
        return [step for step in run.steps() if isinstance(step, SignalWait) and not own.isdisjoint(step.signals)]

    def _used(self, run: Run, facts: Facts) -> UsedSignals:
        used = UsedSignals.of(run)
        used.add(signal.id for chosen in self._used_by_php(run, facts) for signal in chosen)
        used.passes |= {str(index): max(passes) for index, passes in facts.settled_passes.items() if passes}
        return used

    def _used_by_php(self, run: Run, facts: Facts) -> Iterator[list[Signal]]:
        """For each pass that has settled, what the plugin would have used."""
        for rival in map(SignalWaitRules, self.rivals(run)):
            for state in facts.settled_passes.get(rival.step.index, {}).values():
                yield rival._choose(rival._first_fits(facts.signals, state))

    def _matches(self, run: Run, facts: Facts, used: UsedSignals) -> list[Signal]:
        """For each name, the oldest unused signal that fits, in order of arrival."""
        return self._first_fits((each for each in facts.signals if not used.has(each.id, each.name)), run.state.values)

    def _first_fits(self, candidates: Iterable[Signal], state: Mapping[str, Any]) -> list[Signal]:
        first: dict[str, Signal] = {}
        for signal in candidates:
            if signal.name in self.step.signals and signals.matches(self.step, signal.payload, state):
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
            verdict = dict(zip(_VERDICT_KEYS, (outcome, first.name), strict=True))
            # The sender's data must not be able to overturn the decision.
            return verdict | first.output | verdict
        if key:
            return {key: first.payload if len(step.signals) == 1 else {each.name: each.payload for each in chosen}}
        return {name: value for signal in chosen for name, value in signal.output.items()}


def listening(run: Run, name: str) -> SignalWaitRules | None:
    """The wait at which a run is parked, if it is for this signal."""
    wait = parked_at(run)
    return wait if isinstance(wait, SignalWaitRules) and name in wait.step.signals else None


def next_listening(run: Run, name: str) -> SignalWaitRules | None:
    """The first step ahead that waits for this signal."""
    ahead = (step for step in run.steps()[run.current_step :] if isinstance(step, SignalWait))
    return next((SignalWaitRules(step) for step in ahead if name in step.signals), None)


def ignore_late(run: Run, late: Mapping[int, str]) -> None:
    """Before an expiry is forgotten, so that what came too late for one visit does not answer the next."""
    pass_over(run, late)
    mistakes.keep(run, late.values())
