"""The workflow builder's methods for the run as a whole: its settings, limits and dispatch."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from decimal import Decimal
from typing import Any, Self

from ..compat import workflow_definition
from ..durable import repeats
from ..engine import mistakes, signatures, typed
from ..engine.registry import HandlerKind
from ..runtime.workflows import start
from ..values import codec, limits, options, partitions
from ..values.definitions import WORKFLOW_DEFAULTS, Hook, Step, Workflow
from ..values.errors import InvalidArgument
from ..values.options import NO_OPTIONS, JobOptions, PriorityName
from ..values.partitions import Partitioning
from ..values.spending import Caps, OnExhausted, budget_name
from . import dropped_builder, hints
from .hub import Hub
from .twins import twin

Named = Callable[..., Any] | str
"""A function, or the name of a handler that may be PHP's."""


class BuilderBase:
    def __init__(self, hub: Hub, name: str) -> None:
        limits.text(name, "workflow's name", limits.NAME)
        self._hub = hub
        self._workflow = Workflow(name=name, options=WORKFLOW_DEFAULTS)
        self._key: str | None = None
        self._warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self._workflow.name

    def definition(self) -> dict[str, Any]:
        """The workflow as data, in the form that both languages dispatch."""
        for message in self._warnings:
            mistakes.report(message)
        stored = workflow_definition.write(self._workflow, self._hub.configuration.settings.default_queue)
        return codec.normalize_map(stored, what="definition")

    def dispatch(self, state: typed.Fields | None = None, *, connection: hints.Connection | None = None) -> int:
        """Start a run, and return its id. If the idempotency key has been used, return that run's id instead."""
        repeats.warn(f"starts {self.name}", "Use run.call, or start it from a job.")
        with self._hub.watch() as watch:
            workflow, initial = workflow_definition.read(self.definition()), typed.plain_map(state, what="state")
        return self._hub.runtime.transact(
            lambda unit: start.dispatch(unit, workflow, initial, self._key, built=True, warnings=watch.found),
            connection,
        )

    dispatch_async = twin(dispatch)

    def version(self, version: str) -> Self:
        """A label for this definition, stored with each run."""
        return self._with(version=limits.text(version, "version", limits.NAME))

    def idempotency_key(self, key: str) -> Self:
        """Start at most one run with this key, whatever the workflow's name. Case and accents do not count."""
        dropped_builder.check(self._hub)
        other = copy(self)
        other._key = limits.text(key, "idempotency key", limits.KEY)
        return other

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
        """Fail a run before a call that would take the cost of its accepted work past this."""
        return self._limit("max_cost_units", max)

    def max_spend(self, *, on_exhausted: OnExhausted = "fail", **limits: Decimal | float | str) -> Self:
        """Cap what a run and all the runs below it may spend, by unit. With "ask", it waits for a higher cap."""
        own, given = self._workflow.caps, Caps.checked(limits, on_exhausted)
        return self._with(caps=Caps({**own.max_spend, **given.max_spend}, own.asks or given.asks, own.charge_to))

    def charge_to(self, budget: str) -> Self:
        """Also charge the run's spending to a named budget. Work that does not fit waits for a raise or a renewal."""
        own = self._workflow.caps
        return self._with(caps=own._replace(charge_to=tuple(dict.fromkeys([*own.charge_to, budget_name(budget)]))))

    def partition(self, partition: str, *, max_active_runs: int | None = None) -> Self:
        """Have each partition's runs take turns with the others'. `"{tenant}"` takes its name from the first state.

        Past `max_active_runs` of this workflow in one partition, further runs wait in their order.
        """
        partitioning = Partitioning(partitions.checked(partition), max_active_runs)
        partitioning.check()
        return self._with(partitioning=partitioning)

    def max_started_workflows(self, max: int) -> Self:
        """Fail a run that would start more workflows than this."""
        return self._limit("max_started_workflows", max)

    def on_queue(self, queue: str) -> Self:
        """The queue for steps that name none."""
        return self._with_defaults(queue=limits.text(queue, "queue name", limits.QUEUE))

    def with_priority(self, priority: PriorityName) -> Self:
        return self._with_defaults(priority=options.priority(priority))

    def max_attempts(self, max: int) -> Self:
        """The attempts for steps that set none."""
        return self._with_defaults(max_attempts=limits.whole(max, "max_attempts", 1, limits.ATTEMPTS))

    def prune_state_after(self, steps: int = 2) -> Self:
        """Drop each step's output from the state this many steps later."""
        return self._with(prune_after=limits.whole(steps, "steps", 0))

    def must_complete_within(
        self, seconds: float = 0, *, minutes: float = 0, hours: float = 0, days: float = 0
    ) -> Self:
        """Fail a run that is still active this long after its dispatch."""
        return self._with(deadline_seconds=total_seconds(seconds, minutes, hours, days))

    def on_deadline(self, handler: hints.Hook | str) -> Self:
        """Call `handler(state)` when the deadline fails a run."""
        return self._with(on_deadline=self._hook(handler))

    def on_cancel(self, handler: hints.Hook | str) -> Self:
        """Call `handler(state)` when a run is cancelled, after its compensations."""
        return self._with(on_cancel=self._hook(handler))

    def compensate_with(self, handler: hints.Hook | str) -> Self:
        """Undo the step just added, on cancellation: `handler(state)` gets the state that the step left."""
        if not self._workflow.steps:
            raise InvalidArgument("compensate_with applies to the step before it, and there is none yet.")
        *earlier, last = self._workflow.steps
        lost = last.compensation and f"Step {last.label} keeps only its last compensation. Have one call the other."
        return self._warned(lost)._with(steps=(*earlier, replace(last, compensation=self._hook(handler))))

    def compensate_on_failure(self) -> Self:
        """Also compensate when a run fails. It can then not be retried."""
        return self._with(compensate_on_failure=True)

    def _with(self, **changes: Any) -> Self:
        if dropped := dropped_builder.check(self._hub):
            self._warnings = tuple(dict.fromkeys((*self._warnings, dropped)))
        other = copy(self)
        other._workflow = replace(self._workflow, **changes)
        return other

    def _warned(self, *messages: str | None) -> Self:
        """A builder whose runs have these warnings. Those that are None are left out."""
        if not any(messages):
            return self
        other = copy(self)
        other._warnings = tuple(dict.fromkeys((*self._warnings, *map(self._hub.warn, filter(None, messages)))))
        return other

    def _unused_quorum(self, mode: str, quorum: int | None) -> Self:
        is_unused = quorum is not None and mode != "quorum"
        return self._warned(f'quorum= has no effect in the mode {mode!r}. Add mode="quorum".' if is_unused else None)

    def _with_defaults(self, **changes: Any) -> Self:
        return self._with(options=self._workflow.options._replace(**changes))

    def _limit(self, name: str, value: int) -> Self:
        return self._with(limits={**self._workflow.limits, name: limits.whole(value, name, 1)})

    @property
    def _index(self) -> int:
        """The index of the step being added."""
        return len(self._workflow.steps)

    def _add(self, step: Step, name: str | None, default_name: str, given: Mapping[str, Any]) -> Self:
        """Append a step. The options that are `given` outrank its own."""
        if self._index == limits.STEPS:
            raise InvalidArgument(f"A workflow can have at most {limits.STEPS} steps. Use run_workflow or a loop.")
        if name is not None:
            limits.text(name, "step's name", limits.KEY)
        chosen = JobOptions.checked(given, least_cost=0).over(step.options)
        step = replace(step, index=self._index, name=name or default_name, options=chosen)
        return self._with(steps=(*self._workflow.steps, step))

    def _handler(
        self, handler: Named, kind: HandlerKind, arguments: signatures.Arguments = ()
    ) -> tuple[str, JobOptions]:
        """A handler's name and declared options. The step stores those options, as PHP has no other way to see them."""
        if isinstance(handler, str):
            return limits.text(handler, "handler's name", limits.NAME), NO_OPTIONS
        found = self._hub.registry.adopt(handler, kind)
        if kind != "hook" and found.kind not in ("step", "item"):
            raise InvalidArgument(f"{found.name} is registered with @app.{found.kind}. A workflow needs @app.{kind}.")
        arguments = arguments or signatures.of_step(found)
        signatures.require(found, arguments)
        if misread := signatures.misread(found, arguments):
            self._hub.warn(misread)
        return found.name, found.options.over(JobOptions(queue=workflow_definition.APP_QUEUE))

    def _hook(self, handler: Named, arguments: signatures.Arguments = signatures.HOOK) -> Hook:
        return Hook(self._handler(handler, "hook", arguments)[0])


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
