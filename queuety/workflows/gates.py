"""The gate at which a run waits for a person, which signal answers it, and which answers come too late."""

from datetime import UTC
from typing import Any, Literal, NamedTuple

from ..compat import signals
from ..engine.changes import Context
from ..engine.run import Run
from ..values import clock, codec
from ..values.definitions import Repeat, SignalWait
from ..values.errors import InvalidState, StaleAnswer
from ..values.statuses import WorkflowStatus
from ..values.waits import Gate, WorkflowAction
from .facts import Facts
from .steps.signal_wait import EXPIRED, SignalWaitRules, listening, next_listening
from .steps.wait import parked_at, visit_id

Answer = Literal["approve", "reject", "input"]

_USUAL_SIGNALS = {"approve": "approval", "reject": "rejected", "input": "input"}
_GATES = {"approve": ("approval", "decision"), "reject": ("approval", "decision"), "input": ("input",)}
_OUTCOMES = {"approve": "approved", "reject": "rejected"}
_OPPOSITES: dict[Answer, Answer] = {"approve": "reject", "reject": "approve"}


class Reply(NamedTuple):
    signal: str | None
    """None if the gate has no signal for a rejection, so that the run must be cancelled."""
    data: Any
    """The signal's data, or the reason for cancelling."""


def current(ctx: Context, run: Run, facts: Facts) -> Gate | None:
    """Without its `round`, which takes another read."""
    wait = parked_at(run)
    if not (isinstance(wait, SignalWaitRules) and wait.step.gate):
        return None
    step, visit = wait.step, wait.visit(ctx, run, facts)
    places = [] if wait.owner else [each.index for each in run.steps() if isinstance(each, SignalWait) and each.gate]
    return Gate(
        id=visit_id(run, facts),
        run_id=run.id,
        step=run.current_step,
        kind=wait.step.gate,
        title=wait.title,
        show=dict(visit.show or {key: run.state.public.get(key) for key in step.show}),
        fields=step.fields,
        number=places.index(step.index) + 1 if places else wait.gates_opened(run) or None,
        total=len(places) or None,
        round=None,
        since=visit.since.replace(tzinfo=UTC),
        expires_at=clock.aware(visit.expires_at),
        seconds_left=max(0, int((visit.expires_at - ctx.now).total_seconds())) if visit.expires_at else None,
    )


def stale(run: Run, named: str, now_at: Gate | None, last: WorkflowAction | None) -> StaleAnswer:
    """The error for an answer that names another gate than the current one. `last` was done at the one it names."""
    if last:
        who = f" by {last.by}" if last.by else ""
        done = "expired" if last.action == "expired" else f"was {last.action}{who}"
        cause = f"The gate {last.subject!r} of workflow #{run.id} {done} at {last.created_at:%Y-%m-%d %H:%M:%S} UTC."
    else:
        cause = f"Workflow #{run.id} is not at the gate {named!r:.70}."
    place = f"at another gate, {now_at.title!r}" if now_at else run.status.replace("_", " ")
    return StaleAnswer(f"{cause} The run is now {place}. This answer was not used.")


def require_visit(run: Run, facts: Facts, named: str, now_at: Gate | None) -> None:
    """Refuse a signal whose sender saw another wait, or another pass of this one."""
    if not run.is_waiting or visit_id(run, facts) != named:
        place = f"at the gate {now_at.title!r}" if now_at else "at another" if run.is_waiting else run.status
        raise StaleAnswer(
            f"Workflow #{run.id} has left the wait that was shown, and is now {place}. This signal was not used."
        )


def require_in_time(ctx: Context, run: Run, facts: Facts, name: str | None) -> None:
    """Refuse what was meant for a wait that has expired. `name` is None for an answer to whichever gate is next."""
    wait = parked_at(run)
    if isinstance(wait, SignalWaitRules) and _is_for(wait, name):
        visit = wait.visit(ctx, run, facts)
        late = [{"title": wait.title, "at": visit.expires_at}] if visit.is_overdue(ctx.now) else []
    else:
        noted = run.state.maps_in_note(EXPIRED).items()
        late = [entry for signal, entry in noted if signal == name or (name is None and entry.get("is_gate"))]
    if late:
        raise StaleAnswer(
            f"The wait {late[-1].get('title')!r} of workflow #{run.id} expired at {late[-1].get('at')} UTC. "
            f"This {'signal' if name else 'answer'} came too late, and was not used."
        )


def _is_for(wait: SignalWaitRules, name: str | None) -> bool:
    if name is not None:
        return name in wait.step.signals
    return wait.is_gate or any(usual in wait.step.signals for usual in _USUAL_SIGNALS.values())


def require_open(run: Run, at_step: int | None) -> None:
    if run.status.finished:
        raise run.refusal("It takes no more signals.")
    if at_step is not None and (run.status is not WorkflowStatus.WAITING_FOR_SIGNAL or run.current_step != at_step):
        raise run.refusal(f"It is no longer waiting at step {at_step}.")


def reply(run: Run, what: Answer, data: Any) -> Reply:
    """What the current or next gate listens for."""
    gate = _next_gate(run, what)
    name = _signal_for(gate, what)
    if name is None:
        return Reply(None, f"Rejected at {gate.label}{_reason(data)}")
    return Reply(name, _fitted(run, gate, data))


def for_current_wait(run: Run, name: str, data: Any) -> Any:
    """The data of an answer that names the run's gate or step. What that wait left unused could pass a later one."""
    if (wait := listening(run, name)) is None:
        raise run.refusal(f"The wait that this answer names does not listen for {name!r}, so it was not used.")
    return _fitted(run, wait.step, data)


def require_meaning(run: Run, what: Answer, name: str) -> None:
    """Refuse an approval whose signal rejects, and a rejection whose signal approves."""
    wait, opposite = listening(run, name) or next_listening(run, name), _OPPOSITES.get(what)
    if wait and opposite and _means(wait.step, name, opposite) and not _means(wait.step, name, what):
        raise InvalidState(
            f"At {wait.title!r} of workflow #{run.id}, the signal {name!r} means `{opposite}`, so `{what}` cannot "
            "send it. Leave out the signal's name."
        )


def _means(wait: SignalWait, name: str, what: Answer) -> bool:
    if wait.outcomes:
        return (wait.outcomes.get(name) or name) == _OUTCOMES[what]
    return name == (_signal_for(wait, what) if wait.gate in _GATES[what] else _USUAL_SIGNALS[what])


def _fitted(run: Run, gate: SignalWait, data: Any) -> Any:
    data = signals.filled(gate, data)
    required, key = dict(gate.match_payload), gate.correlation_key
    if key and key in run.state.values:
        required[key] = run.state.get(key)
    data = signals.with_defaults(data, required)
    if not signals.matches(gate, data, run.state.values):
        unknown = key is not None and key not in required
        wanted = f"the run's own {key}, which it does not have yet" if unknown else codec.encode(required)
        raise InvalidState(f"The gate {gate.label} of workflow #{run.id} accepts only data that has {wanted}.")
    return data


def _next_gate(run: Run, what: Answer) -> SignalWait:
    steps = run.steps()
    ahead = steps[run.current_step :]
    if (wait := parked_at(run)) and wait.owner:
        ahead = [wait.step, *ahead]
    loops = {step.target for step in ahead if isinstance(step, Repeat)}
    again = min((step.index for step in steps if step.name and step.name in loops), default=run.current_step)
    for step in (*ahead, *steps[again : run.current_step]):
        if not isinstance(step, SignalWait) or not step.signals:
            continue
        usual = _USUAL_SIGNALS["approve" if what == "reject" and "rejected" not in step.signals else what]
        if step.gate in _GATES[what] or (step.gate is None and usual in step.signals):
            return step
        if step.gate and step.index == run.current_step:
            raise run.refusal(f"Its gate {step.label} asks for {step.gate}, which `{what}` does not give.")
    raise run.refusal(f"It has no gate left that `{what}` could answer.")


def _signal_for(gate: SignalWait, what: Answer) -> str | None:
    if what != "input" and gate.outcomes:
        wanted = _OUTCOMES[what]
        return next((name for name, outcome in gate.outcomes.items() if outcome == wanted), wanted)
    if _USUAL_SIGNALS[what] in gate.signals:
        return _USUAL_SIGNALS[what]
    return None if what == "reject" else gate.signals[0]


def _reason(data: Any) -> str:
    if not data:
        return "."
    only = data.get("reason") if isinstance(data, dict) and len(data) == 1 else None
    return f": {only if isinstance(only, str) else codec.encode(data)}"
