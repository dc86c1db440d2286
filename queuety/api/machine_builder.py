"""`app.machine(name)`: builds a state machine's definition."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

from ..compat import machine_definition
from ..engine import signatures, typed
from ..engine.registry import HandlerKind
from ..machines.control import VERSION_LENGTH, check
from ..values import codec, limits, options
from ..values.errors import InvalidArgument
from ..values.machines import TERMINAL_STATUSES, ActionOrGuard, MachineDefinition, MachineState, Transition
from ..values.options import JobOptions, PriorityName
from ..values.statuses import MachineStatus
from . import dropped_builder, hints
from .hub import Hub
from .machines import Machines
from .twins import twin

Given = Callable[..., Any] | str | Mapping[str, Any]
"""A function, a handler's name, or `{"class": either, "payload": {...}}`."""


@dataclass(frozen=True)
class _Plan:
    name: str
    states: Mapping[str, MachineState]
    last: str | None = None
    initial: str | None = None
    queue: str | None = None
    priority: int = 0
    max_attempts: int = 3
    version: str | None = None
    idempotency_key: str | None = None


class MachineBuilder:
    """Immutable: each method returns a new builder, so one can be dispatched many times."""

    def __init__(self, hub: Hub, name: str) -> None:
        limits.text(name, "machine's name", limits.NAME)
        self._hub = hub
        self._plan = _Plan(name, {})

    @property
    def name(self) -> str:
        return self._plan.name

    def state(self, state_name: str, terminal_status: hints.TerminalStatusName | None = None) -> Self:
        """Add a state, or return to one. The `action` and `on` calls that follow belong to it."""
        name = _state_name(state_name)
        if terminal_status is not None and terminal_status not in TERMINAL_STATUSES:
            allowed = ", ".join(TERMINAL_STATUSES)
            raise InvalidArgument(f"A terminal status is one of {allowed}, not {terminal_status!r}.")
        state = self._plan.states.get(name, MachineState(name))
        if terminal_status is not None:
            state = state._replace(terminal_status=MachineStatus(terminal_status))
        return self._with(last=name, states={**self._plan.states, name: state})

    def action(self, action: Given, *, payload: Mapping[str, Any] | None = None) -> Self:
        """Run `action(data, event, event_payload, payload)` as a job on each entry to the state."""
        return self._with_state(self._last("action")._replace(action=self._reference(action, payload, "action")))

    def on(
        self,
        event: str,
        target: str,
        guard: Given | None = None,
        name: str | None = None,
        *,
        payload: Mapping[str, Any] | None = None,
    ) -> Self:
        """Go to `target` on this event, if `guard(data, event_payload, event, payload)` allows it."""
        state, event = self._last("on"), limits.text(event, "event's name", limits.KEY)
        if guard is None and payload is not None:
            raise InvalidArgument("A transition's payload is for its guard, and this one has none.")
        transition = Transition(
            event,
            _state_name(target),
            None if guard is None else self._reference(guard, payload, "hook"),
            event if name is None else limits.text(name, "transition's name", limits.KEY),
        )
        return self._with_state(state._replace(transitions=(*state.transitions, transition)))

    def initial(self, state_name: str) -> Self:
        """Start in this state, rather than in the first."""
        return self._with(initial=_state_name(state_name))

    def on_queue(self, queue: str) -> Self:
        """The queue for actions that name none."""
        return self._with(queue=limits.text(queue, "queue name", limits.QUEUE))

    def with_priority(self, priority: PriorityName) -> Self:
        return self._with(priority=options.priority(priority))

    def max_attempts(self, max_attempts: int) -> Self:
        """The attempts for actions that set none."""
        return self._with(max_attempts=limits.whole(max_attempts, "max_attempts", 1, limits.ATTEMPTS))

    def version(self, version: str) -> Self:
        """A label for this definition, stored with each machine."""
        return self._with(version=limits.text(version, "version", VERSION_LENGTH))

    def idempotency_key(self, key: str) -> Self:
        """Start at most one machine with this key, whatever its name. Case and accents do not count."""
        return self._with(idempotency_key=limits.text(key, "idempotency key", limits.KEY))

    def definition(self) -> dict[str, Any]:
        """The machine as data, in the form that both languages dispatch."""
        plan = self._plan
        own_queue = plan.queue or self._hub.configuration.settings.default_queue
        actions = [state.action for state in plan.states.values() if state.action]
        # PHP puts every action on the definition's queue, so that is Python's only if all actions are.
        queue = own_queue if plan.queue or (actions and all(each.is_function for each in actions)) else "default"
        states, elsewhere = dict(plan.states), JobOptions(queue=None if queue == own_queue else own_queue)
        for name, state in plan.states.items():
            if (action := state.action) and action.is_function:
                states[name] = state._replace(action=action._replace(options=action.options.over(elsewhere)))
        defaults = JobOptions(queue, plan.priority, plan.max_attempts)
        built = MachineDefinition(plan.name, plan.initial or next(iter(states), ""), states, defaults, plan.version)
        check(built)
        return machine_definition.write(built)

    def dispatch(self, state: typed.Fields | None = None, *, connection: hints.Connection | None = None) -> int:
        """Start a machine with this data, and return its id, or that of the one that has its idempotency key."""
        key = self._plan.idempotency_key
        return Machines(self._hub).dispatch_definition(
            self.definition(), state, idempotency_key=key, connection=connection
        )

    dispatch_async = twin(dispatch)

    def _with(self, **changes: Any) -> Self:
        dropped_builder.check(self._hub)
        other = copy(self)
        other._plan = replace(self._plan, **changes)
        return other

    def _last(self, method: str) -> MachineState:
        if self._plan.last is None:
            raise InvalidArgument(f".{method}() applies to the state before it, and there is none yet.")
        return self._plan.states[self._plan.last]

    def _with_state(self, state: MachineState) -> Self:
        return self._with(states={**self._plan.states, self._plan.last: state})

    def _reference(self, given: Any, payload: Any, kind: HandlerKind) -> ActionOrGuard:
        if isinstance(given, Mapping):
            payload = given.get("payload", given.get("config")) if payload is None else payload
            given = given.get("class")
        if not isinstance(payload, list):
            payload = codec.normalize_map(payload, what="payload")
        payload = codec.normalize(payload, what="payload")
        if isinstance(given, str):
            return ActionOrGuard(limits.text(given, "handler's name", limits.NAME), payload)
        handler = self._hub.registry.adopt(given, kind)
        if handler.kind != kind:
            raise InvalidArgument(f"{handler.name} is registered with @app.{handler.kind}. This needs @app.{kind}.")
        arguments = signatures.ACTION if kind == "action" else signatures.GUARD
        signatures.require(handler, arguments)
        if misread := signatures.misread(handler, arguments):
            self._hub.warn(misread)
        return ActionOrGuard(handler.name, payload, handler.options, is_function=True)


def _state_name(name: str) -> str:
    return limits.text(name, "state's name", limits.KEY)
