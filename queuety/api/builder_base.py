"""The half of the workflow builder that is about the run as a whole: its settings, guardrails and dispatch."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

from ..runtime.registry import Handler, Kind
from ..values import limits, options, phpjson
from ..values.errors import InvalidArgument
from ..values.options import JobOptions
from ..workflows import start
from .blueprint import Blueprint, StepPlan
from .hub import Hub

Named = Callable[..., Any] | str
"""A function, or the name of a handler that may be PHP's."""


class BuilderBase:
    def __init__(self, hub: Hub, name: str) -> None:
        limits.text(name, "workflow's name", limits.NAME)
        self._hub = hub
        self._plan = Blueprint(name)

    @property
    def name(self) -> str:
        return self._plan.name

    def definition(self) -> dict[str, Any]:
        """The workflow as data, in the form that both languages dispatch."""
        return phpjson.normalize_map(self._plan.bundle(self._hub.configuration.settings), what="definition")

    def dispatch(self, state: Mapping[str, Any] | None = None, *, connection: Any = None) -> int:
        """Start a run, and return its id. If the idempotency key has been used, return that run's id instead."""
        bundle, initial = self.definition(), phpjson.normalize_map(state, what="state")
        key = self._plan.idempotency_key
        return self._hub.runtime.transact(
            lambda unit: start.dispatch(unit, bundle, initial, key, built=True), connection
        )

    def version(self, version: str) -> Self:
        """A label for this definition, stored with each run."""
        return self._with(definition_version=limits.text(version, "version", limits.NAME))

    def idempotency_key(self, key: str) -> Self:
        """Start at most one run with this key, whatever the workflow's name. Case and accents do not count."""
        return self._with(idempotency_key=limits.text(key, "idempotency key", limits.KEY))

    def max_transitions(self, max: int) -> Self:
        """Fail a run that would finish more steps than this."""
        return self._limit("max_transitions", max)

    def max_for_each_items(self, max: int) -> Self:
        """Fail a run that would give one `for_each` more items than this."""
        return self._limit("max_for_each_items", max)

    def max_state_bytes(self, bytes: int) -> Self:
        """Fail a run whose public state, as JSON, would be longer than this."""
        return self._limit("max_state_bytes", bytes)

    def max_cost_units(self, max: int) -> Self:
        """Fail a run whose accepted work would cost more than this."""
        return self._limit("max_cost_units", max)

    def max_started_workflows(self, max: int) -> Self:
        """Fail a run that would start more workflows than this."""
        return self._limit("max_started_workflows", max)

    def on_queue(self, queue: str) -> Self:
        """The queue for steps that name none."""
        return self._with(queue=limits.text(queue, "queue name", limits.QUEUE))

    def with_priority(self, priority: int | str) -> Self:
        return self._with(priority=options.priority(priority))

    def max_attempts(self, max: int) -> Self:
        """The attempts for steps that set none."""
        return self._with(max_attempts=limits.whole(max, "max_attempts", 1, limits.ATTEMPTS))

    def prune_state_after(self, steps: int = 2) -> Self:
        """Drop each step's output from the state this many steps later."""
        return self._with(prune_after=limits.whole(steps, "steps", 0))

    def must_complete_within(
        self, seconds: float = 0, *, minutes: float = 0, hours: float = 0, days: float = 0
    ) -> Self:
        """Fail a run that is still active this long after its dispatch."""
        return self._with(deadline_seconds=total_seconds(seconds, minutes, hours, days))

    def on_deadline(self, handler: Named) -> Self:
        """Call `handler(state)` when the deadline fails a run."""
        return self._with(deadline_handler=self._named(handler, "hook"))

    def on_cancel(self, handler: Named) -> Self:
        """Call `handler(state)` when a run is cancelled, after its compensations."""
        return self._with(cancel_handler=self._named(handler, "hook"))

    def compensate_with(self, handler: Named) -> Self:
        """Undo the step just added, on cancellation: `handler(state)` gets the state that the step left."""
        if not self._plan.steps:
            raise InvalidArgument("compensate_with applies to the step before it, and there is none yet.")
        *earlier, last = self._plan.steps
        fields = {**last.fields, "compensation": self._named(handler, "hook")}
        return self._with(steps=(*earlier, replace(last, fields=fields)))

    def compensate_on_failure(self) -> Self:
        """Also compensate when a run fails. It can then not be retried."""
        return self._with(compensate_on_failure=True)

    def _with(self, **changes: Any) -> Self:
        other = copy(self)
        other._plan = replace(self._plan, **changes)
        return other

    def _limit(self, name: str, value: int) -> Self:
        return self._with(limits={**self._plan.limits, name: limits.whole(value, name, 1)})

    @property
    def _index(self) -> int:
        """That of the step being added."""
        return len(self._plan.steps)

    def _add(self, kind: str, name: str | None, default: str, given: Mapping[str, Any], /, **fields: Any) -> Self:
        if self._index == limits.STEPS:
            raise InvalidArgument(f"A workflow can have at most {limits.STEPS} steps. Use run_workflow or a loop.")
        if name is not None:
            limits.text(name, "step's name", limits.KEY)
        stored = {"type": kind, "name": default if name is None else name, **fields}
        if kind not in ("single", "parallel"):
            stored["compensation"] = None
        return self._with(steps=(*self._plan.steps, StepPlan(stored, JobOptions.checked(given, least_cost=0))))

    def _named(self, handler: Named, kind: Kind) -> Handler | str:
        if isinstance(handler, str):
            return limits.text(handler, "handler's name", limits.NAME)
        found = self._hub.registry.adopt(handler, kind)
        if kind != "hook" and found.kind not in ("step", "item"):
            raise InvalidArgument(f"{found.name} is registered with @app.{found.kind}. A workflow needs @app.{kind}.")
        return found


def total_seconds(seconds: Any, minutes: float, hours: float, days: float) -> int:
    parts = {"minutes": (minutes, 60), "hours": (hours, 3600), "days": (days, 86400)}
    for what, (amount, _) in parts.items():
        limits.seconds(amount, what)
    return limits.seconds(
        limits.seconds(seconds, "seconds") + sum(amount * size for amount, size in parts.values()), "The time"
    )


def optional_key(value: str | None, what: str) -> str | None:
    return None if value is None or value == "" else limits.text(value, what, limits.NAME)


def choice(value: str, allowed: tuple[str, ...], what: str) -> str:
    if value not in allowed:
        raise InvalidArgument(f"The {what} must be one of {', '.join(allowed)}, not {value!r}.")
    return str(value)
