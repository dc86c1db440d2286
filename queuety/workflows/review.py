"""The likely mistakes that can be seen when a run is dispatched, is sent a signal, or is told where to go."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ..compat import signals
from ..engine import signatures
from ..engine.outputs import reserved_keys, suggestion
from ..engine.registry import Registry
from ..engine.run import Run
from ..values.definitions import (
    ChildStep,
    Delay,
    Durable,
    ForEach,
    Repeat,
    SignalWait,
    StartWorkflows,
    Step,
    Wait,
    Workflow,
)

_JUMP_KEYS = "_next_step", "next_step", "goto"


def at_dispatch(registry: Registry, workflow: Workflow, state: Mapping[str, Any]) -> Iterator[str]:
    if hidden := reserved_keys(state):
        yield f"No step will see {hidden} in the state, since a key that starts with _ is the engine's. Rename it."
    yield from _definition(registry, workflow)


def at_signal(run: Run, receiver: SignalWait | None, name: str, data: Any) -> Iterator[str]:
    """`receiver` is the wait that is to take the signal, if there is one at or after the current step."""
    if receiver is None:
        awaited = [each for step in run.steps() if isinstance(step, SignalWait) for each in step.signals]
        if name not in awaited and not isinstance(run.step, Durable):
            fix = suggestion(name, awaited) or "If a child does, send it to the child."
            yield f"No step of {run.name!r} waits for the signal {name!r}. {fix}"
        return
    if dropped := reserved_keys(signals.dropped_keys(receiver, data)):
        yield f"Step {receiver.label} drops {dropped} from the signal, since it starts with _. Give it a result_key."
    key = receiver.correlation_key
    theirs, ours = signals.correlation_value(receiver, data), run.state.get(key)
    if isinstance(theirs, str) != isinstance(ours, str) and str(theirs) == str(ours):
        sides = ("signal", "state") if isinstance(theirs, str) else ("state", "signal")
        problem = f"{key!r} is text in the {sides[0]} and not in the {sides[1]}"
        yield f"The signal {name!r} does not end step {receiver.label}, since {problem}. Give both the same type."


def at_jump(run: Run, output: Mapping[str, Any]) -> Iterator[str]:
    if output.keys().isdisjoint(_JUMP_KEYS):
        return
    key = next((key for key in _JUMP_KEYS if isinstance(output.get(key), str)), None)
    if key is None or output[key] == run.state.get(key):
        return
    label, places = run.step.label, [step.index for step in run.steps() if step.name == output[key]]
    if key == "_next_step" and len(places) > 1:
        yield f"Step {label} goes to the first of several steps named {output[key]!r}. Rename the others."
    if key != "_next_step" and places and run.current_step + 1 not in places and not _follows_key(run, key):
        yield f"Step {label} returned a step's name as {key!r}, which is only stored. To go there, return _next_step."


def _follows_key(run: Run, key: str) -> bool:
    return any(isinstance(step, Repeat) and (step.condition or step.state_key == key) for step in run.steps())


def _definition(registry: Registry, workflow: Workflow) -> Iterator[str]:
    if workflow.on_deadline and workflow.deadline_seconds is None:
        yield f"The on_deadline hook of {workflow.name!r} will never be called. Add must_complete_within."
    names = Counter(step.name for step in workflow.steps)
    for step in workflow.steps:
        if step.options.timeout and (fix := _instead_of_timeout(step)):
            yield f"timeout= has no effect on step {step.label}, since it only limits a handler's attempt. {fix}"
        if isinstance(step, ForEach) and step.mode == "quorum" and step.quorum is None:
            yield f"Step {step.label} ends with its first success, since it has no quorum. Give quorum=."
        if isinstance(step, (ForEach, Wait, StartWorkflows)) and (hidden := reserved_keys([step.result_key or ""])):
            yield f"The result of step {step.label} is dropped, since its result_key {hidden} starts with _. Rename it."
        if isinstance(step, Repeat) and names[step.target] > 1:
            yield f"Step {step.label} goes back to the first of several steps named {step.target!r}. Rename the others."
        if isinstance(step, ChildStep):
            yield from _definition(registry, step.workflow)
        item = registry.get(step.handler) if isinstance(step, ForEach) else None
        if item and (misread := signatures.misread(item, signatures.ITEM)):
            yield misread


def _instead_of_timeout(step: Step) -> str | None:
    match step:
        case Wait():
            return "To limit the wait, give expires_in=."
        case ChildStep() | Delay() | Repeat(condition=None):
            return "To limit a run's time, use must_complete_within."
    return None
