"""The interface of a step type. An instance is one stored step, read leniently as PHP reads it."""

import builtins
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .. import store
from ..jobs.results import Result, Verdict
from ..runtime.unit import Unit
from ..values import limits, phpjson, stored_options
from ..values.failure import Failure
from ..values.options import JobOptions
from ..values.rows import Event

if TYPE_CHECKING:
    from .attempt import StepAttempt
    from .run import Run


class Hook(NamedTuple):
    """A stored reference to a compensation, reducer, condition, or cancel or deadline handler."""

    name: str
    payload: Any

    @classmethod
    def of(cls, stored: Any) -> "Hook | None":
        parts = stored if isinstance(stored, dict) else {"class": stored}
        name = stored_options.name(stored_options.first(parts.get("class"), parts.get("handler")))
        payload = stored_options.first(parts.get("payload"), parts.get("config"))
        return cls(name, payload if isinstance(payload, (dict, list)) and payload else []) if name else None

    def arguments(self) -> Any:
        """A copy of the payload for the hook's function."""
        return phpjson.normalize(self.payload) or {}


class Step:
    type: ClassVar[str]
    types: ClassVar[dict[str, "builtins.type[Step]"]] = {}
    by_handler: ClassVar[dict[str, "builtins.type[Step]"]] = {}
    handler_prefix: ClassVar[str]
    """Set by a kind of `single` step that is known by how its handler's name starts."""
    is_control: ClassVar[bool] = True
    """Its job is a placeholder that the engine itself runs."""
    bars_time_travel: ClassVar[str | None] = None
    """Why a run with such a step cannot be forked, rewound or replayed."""

    def __init_subclass__(cls) -> None:
        if "handler_prefix" in vars(cls):
            Step.by_handler[cls.handler_prefix] = cls
        elif "type" in vars(cls):
            Step.types[cls.type] = cls

    @staticmethod
    def of(index: int, stored: Any) -> "Step":
        raw = stored if isinstance(stored, dict) else {"class": stored, "name": str(index)} if stored else {}
        kind = raw.get("type")
        kind = kind if isinstance(kind, str) and kind in Step.types else "single"
        if kind == "single" and isinstance(handler := raw.get("class"), str):
            for prefix, special in Step.by_handler.items():
                if handler.startswith(prefix):
                    return special(index, raw)
        return Step.types[kind](index, raw)

    def __init__(self, index: int, raw: dict[str, Any]) -> None:
        self.index = index
        self.raw = raw
        name = raw.get("name")
        self.name = None if name is None or isinstance(name, (dict, list)) else str(name)
        self.label = self.name or str(index)

    @cached_property
    def options(self) -> JobOptions:
        return stored_options.of_step(self.raw)

    @property
    def placeholder(self) -> str:
        return f"__queuety_{self.type}"

    @property
    def compensation(self) -> Hook | None:
        stored = self.raw.get("compensation")
        return None if stored is None else Hook.of(stored)

    def text(self, key: str) -> str | None:
        """A setting that is text, unless it is blank."""
        return stored_options.name(self.raw.get(key))

    def hook(self, key: str) -> Hook | None:
        return Hook.of(self.raw.get(key)) or Hook.of(self.raw.get(f"{key}_class"))

    def event(self, event: str, workflow_id: int, handler: str, *columns: Any, **named: Any) -> Event:
        kind = self.text("type") or self.type
        return Event(event, workflow_id, self.index, self.label[: limits.KEY], kind[:64], handler, *columns, **named)

    # What a step names.

    def handlers(self) -> Iterable[str]:
        """The handlers of the jobs that it runs, its children's included."""
        return ()

    def hooks(self) -> Iterable[str]:
        """The hooks that its placeholder calls."""
        return ()

    def nested(self) -> dict[str, Any] | None:
        """The definition of the runs that it starts."""
        return None

    def validate(self, unit: Unit, defaults: JobOptions) -> None:
        """At dispatch: refuse a step that could never finish."""

    # Getting its jobs onto a queue.

    def check_entry(self, state: dict[str, Any]) -> None:
        """Raise if a run with this state may not move on to the step."""

    def forget(self, run: "Run") -> None:
        """Drop what an earlier pass left in the state."""

    def enqueue(self, unit: Unit, run: "Run") -> None:
        raise NotImplementedError

    def resume(self, unit: Unit, run: "Run") -> bool:
        """Give a running run what it lacks to get past this step. Tells whether it lacked anything."""
        if store.jobs.step_is_open(unit.tx, run.id, self.index):
            return False
        self.enqueue(unit, run)
        return True

    def retry(self, unit: Unit, run: "Run") -> None:
        """Start again after the run failed here, keeping the work that succeeded."""
        self.enqueue(unit, run)

    # Running one of its jobs.

    def prepare(self, unit: Unit, run: "Run", attempt: "StepAttempt") -> None:
        """At the claim: give the attempt what it needs of the run, and say whether this worker may take it."""
        raise NotImplementedError

    def call(self, attempt: "StepAttempt") -> Any:
        """The part that runs outside any transaction."""
        return None

    def succeed(self, unit: Unit, run: "Run", attempt: "StepAttempt", result: Result) -> Verdict:
        """List what the output leads to. An error must be raised before anything is listed."""
        raise NotImplementedError

    def give_up(self, unit: Unit, run: "Run", attempt: "StepAttempt", failure: Failure) -> bool:
        """One of its jobs was buried. Tells whether that fails the run."""
        return True

    # News from elsewhere, for the step that a run is at.

    def reconsider(self, unit: Unit, run: "Run") -> bool:
        """End the wait if what it waits for has happened. Tells whether it has ended."""
        return False

    def child_ended(self, unit: Unit, run: "Run", child: "Run") -> None:
        """A run whose `parent_workflow_id` is this one's has ended in this transaction."""

    def stopped(self, run: "Run") -> None:
        """The run has just failed or been cancelled at this step."""

    # For people.

    def wait_details(self, unit: Unit, run: "Run") -> dict[str, Any] | None:
        return None

    def progress(self, unit: Unit, run: "Run") -> "Progress | None":
        return None

    def explain(self, unit: Unit, run: "Run") -> str | None:
        """Why a run that has no job is at this step, if the step can tell."""
        return None


class Progress(NamedTuple):
    """How far the items or branches of the current step have got."""

    succeeded: int
    failed: int
    total: int
