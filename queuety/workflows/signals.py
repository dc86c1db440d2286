"""Sending signals, and answering the gates at which a run waits for a person."""

from typing import Any, Literal

from .. import store
from ..runtime.unit import Unit
from ..values import phpjson
from ..values.errors import InvalidState
from ..values.statuses import WorkflowStatus
from . import control
from .run import Run, Runs
from .steps.repeat import Repeat
from .steps.signal_wait import SignalWait

Answer = Literal["approve", "reject", "input"]

_USUAL_SIGNALS = {"approve": "approval", "reject": "rejected", "input": "input"}
_GATES = {"approve": ("approval", "decision"), "reject": ("approval", "decision"), "input": ("input",)}


def send(unit: Unit, workflow_id: int, name: str, data: Any, *, at_step: int | None = None) -> None:
    """Store a signal, and end the wait that it satisfies. A broken budget reaches the caller and undoes both."""
    run = _active(unit, workflow_id, at_step)
    store.signals.add(unit.tx, run.id, name, phpjson.encode(data), unit.now)
    step = run.step
    if run.status is WorkflowStatus.WAITING_FOR_SIGNAL and isinstance(step, SignalWait) and name in step.names:
        step.reconsider(unit, run)


def answer(unit: Unit, workflow_id: int, what: Answer, data: Any, *, at_step: int | None, force: bool) -> str | None:
    """Send what the current or next gate listens for, and return its name. None if the answer cancelled the run."""
    run = _active(unit, workflow_id, at_step)
    gate = _next_gate(run, what)
    name = _signal_for(gate, what)
    if name is None:
        control.cancel(unit, run, f"Rejected at {gate.label}{_reason(data)}", force=force)
        return None
    required = dict(gate.match_payload)
    if (key := gate.text("correlation_key")) and key in run.state:
        required[key] = run.state[key]
    if required:
        data = required | phpjson.as_map(data)
    if not gate.accepts(data, run.state):
        raise InvalidState(
            f"The gate {gate.label} of workflow #{run.id} accepts only data that has {_requirement(gate, required)}."
        )
    send(unit, run.id, name, data)
    return name


def _active(unit: Unit, workflow_id: int, at_step: int | None) -> Run:
    run = unit.part(Runs).require(workflow_id)
    if run.status.finished:
        raise control.refusal(run, "It takes no more signals.")
    if at_step is not None and (run.status is not WorkflowStatus.WAITING_FOR_SIGNAL or run.current_step != at_step):
        raise control.refusal(run, f"It is no longer waiting at step {at_step}.")
    return run


def _next_gate(run: Run, what: Answer) -> SignalWait:
    ahead = list(run.steps())[run.current_step :]
    loops = {step.text("target_step") for step in ahead if isinstance(step, Repeat)}
    again = min((step.index for step in run.steps() if step.name and step.name in loops), default=run.current_step)
    for step in (*ahead, *list(run.steps())[again : run.current_step]):
        if not isinstance(step, SignalWait) or not step.names:
            continue
        kind = step.text("human_wait")
        usual = _USUAL_SIGNALS["approve" if what == "reject" and "rejected" not in step.names else what]
        if kind in _GATES[what] or (kind is None and usual in step.names):
            return step
        if kind and step.index == run.current_step:
            raise control.refusal(run, f"Its gate {step.label} asks for {kind}, which `{what}` does not give.")
    raise control.refusal(run, f"It has no gate left that `{what}` could answer.")


def _signal_for(gate: SignalWait, what: Answer) -> str | None:
    if what != "input" and gate.outcomes:
        wanted = "approved" if what == "approve" else "rejected"
        return next((name for name, outcome in gate.outcomes.items() if outcome == wanted), wanted)
    if _USUAL_SIGNALS[what] in gate.names:
        return _USUAL_SIGNALS[what]
    return None if what == "reject" else gate.names[0]


def _reason(data: Any) -> str:
    if not data:
        return "."
    only = data.get("reason") if isinstance(data, dict) and len(data) == 1 else None
    return f": {only if isinstance(only, str) else phpjson.unescape_slashes(phpjson.encode(data))}"


def _requirement(gate: SignalWait, required: dict[str, Any]) -> str:
    key = gate.text("correlation_key")
    unknown = key is not None and key not in required
    return f"the run's own {key}, which it does not have yet" if unknown else phpjson.encode(required)
