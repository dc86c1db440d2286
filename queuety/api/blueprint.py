"""What a builder has collected, and how that becomes the stored definition with its hash."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..jobs.dispatch import declared_options
from ..runtime.registry import Handler
from ..values import phpjson
from ..values.options import NO_OPTIONS, JobOptions
from ..values.settings import Settings
from ..workflows import budgets

_STORED_AS = {"timeout": "timeout_seconds", "delay": "job_delay_seconds"}
_HASHED_BUDGETS = budgets.LIMITS[:3]


@dataclass(frozen=True)
class StepPlan:
    """A step's stored keys. A value may still be a `Handler` or a `Blueprint`, as the settings are not known yet."""

    fields: Mapping[str, Any]
    options: JobOptions = NO_OPTIONS


@dataclass(frozen=True)
class Blueprint:
    name: str
    steps: tuple[StepPlan, ...] = ()
    queue: str = "default"
    priority: int = 0
    max_attempts: int = 3
    cancel_handler: Any = None
    prune_after: int | None = None
    deadline_seconds: int | None = None
    deadline_handler: Any = None
    definition_version: str | None = None
    limits: Mapping[str, int] = field(default_factory=dict)
    compensate_on_failure: bool = False
    idempotency_key: str | None = None

    def bundle(self, settings: Settings) -> dict[str, Any]:
        head = {
            "name": self.name,
            "steps": [_step(plan, settings) for plan in self.steps],
            "queue": self.queue,
            "priority": self.priority,
            "max_attempts": self.max_attempts,
            "cancel_handler": _stored(self.cancel_handler, settings),
            "prune_after": self.prune_after,
            "deadline_seconds": self.deadline_seconds,
            "deadline_handler": _stored(self.deadline_handler, settings),
            "definition_version": self.definition_version,
        }
        tail = {"compensate_on_failure": self.compensate_on_failure}
        hashed = phpjson.encode(
            head | {name: self.limits.get(name) for name in _HASHED_BUDGETS} | tail, what="definition"
        )
        digest = hashlib.sha256(hashed.encode()).hexdigest()
        return head | {"definition_hash": digest, "workflow_budget": budgets.limits(dict(self.limits)) or []} | tail


@dataclass(frozen=True)
class StepsOf:
    """Stands for the steps alone of another blueprint."""

    blueprint: Blueprint


def _step(plan: StepPlan, settings: Settings) -> dict[str, Any]:
    """A function's own options are stored with its step, since PHP has no other way to see them."""
    step = {key: _stored(value, settings) for key, value in plan.fields.items()}
    options = plan.options
    for key in ("class", "reducer_class", "condition_class"):
        if isinstance(handler := plan.fields.get(key), Handler) and (key == "class" or "class" not in plan.fields):
            options = options.over(declared_options(handler, settings))
    branches = [_branch(each, options, settings) for each in plan.fields.get("handlers", ())]
    if any(isinstance(branch, dict) for branch in branches):
        step["branches"] = branches
    return step | _stored_options(options.as_dict())


def _branch(handler: Handler | str, shared: JobOptions, settings: Settings) -> Any:
    if isinstance(handler, str):
        return handler
    declared, given = declared_options(handler, settings).as_dict(), shared.as_dict()
    own = _stored_options({name: value for name, value in declared.items() if name not in given})
    return {"class": handler.name} | own if own else handler.name


def _stored_options(options: dict[str, Any]) -> dict[str, Any]:
    return {
        _STORED_AS.get(name, name): list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
    }


def _stored(value: Any, settings: Settings) -> Any:
    if isinstance(value, Handler):
        return value.name
    if isinstance(value, Blueprint):
        return value.bundle(settings)
    if isinstance(value, StepsOf):
        return value.blueprint.bundle(settings)["steps"]
    return [_stored(each, settings) for each in value] if isinstance(value, tuple) else value
