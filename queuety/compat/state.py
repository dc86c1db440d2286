"""A run's `state` column: the user's keys, and beside them the plugin's, which start with an underscore.

The keys of one feature are read and written by its own module: `items`, `visits`, `compensations`,
`repeat_counts` and `started_runs`.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ..values import codec
from ..values.definitions import Workflow
from ..values.spending import Caps
from . import phpjson, workflow_definition
from .arrays import as_list, as_map, is_array, require_map
from .options import name, whole

NOTES = "_py"
"""The one key that holds Python's own bookkeeping. PHP keeps it and never reads it."""
CAPS = "caps"
PARTITIONING = "partitioning"
"""The notes that hold the parts of a definition which the plugin does not have."""

RECORDED = "recorded"
"""The note that tells which of the run's states is the last in `py_texts`."""
MAY_OUTGROW = "may_outgrow"
"""The note that lets the state be longer than its column can take."""

_MAX_PUBLIC_DEPTH = codec.MAX_DEPTH - 6
"""Each wait for workflows can nest a result deeper. This leaves room for the compensation stack and an export."""
_LONGEST_SHARED = 20_000

_DEFINITION = {
    "steps": "_steps",
    "queue": "_queue",
    "priority": "_priority",
    "max_attempts": "_max_attempts",
    "cancel_handler": "_on_cancel",
    "prune_after": "_prune_state_after",
    "deadline_seconds": "_deadline_seconds",
    "deadline_handler": "_on_deadline",
    "definition_version": "_definition_version",
    "definition_hash": "_definition_hash",
    "workflow_budget": "_workflow_budget",
    "compensate_on_failure": "_compensate_on_failure",
}
RESERVED = frozenset(
    {*_DEFINITION.values(), NOTES, "_idempotency_key", "_workflow_counters", "_step_outputs", "_for_each_steps"}
    | {"_wait", "_waiting_for_signal", "_repeat_steps", "_compensation_stack", "_compensated", "_compensation_cause"}
)
"""The keys that a user cannot give a new run."""
_SET_BY_OUTPUT = ("_workflow_groups", "_repeat_steps")
DIRECTIONS = frozenset({"_next_step", "_workflow_budget_delta", *_SET_BY_OUTPUT})
"""The keys of an output that the engine acts on."""


class Counters(NamedTuple):
    """What a run has used of its limits."""

    transitions: int = 0
    cost_units: int = 0
    started_workflows: int = 0


def public(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key[:1] != "_"}


@lru_cache(maxsize=128)
def _shared_workflow(text: str) -> Workflow:
    """Each run stores its definition, and most runs have the same few."""
    return workflow_definition.read(codec.copy_of(text))


class State:
    """Values are never changed in place, so copies, attempts and snapshots can share them."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values
        self.is_changed = False
        self._notes: dict[str, Any] = notes if isinstance(notes := values.get(NOTES), dict) else {}

    @classmethod
    def read(cls, text: str) -> "State":
        return cls(require_map(text, "workflow's state"))

    def encode(self) -> str:
        return codec.encode(self.values, what="state", max_depth=codec.MAX_DEPTH - 1)

    def outline(self, note: str, value: str) -> str:
        """The text of the state without anything of the user's, and with one more note."""
        bulky = ("_for_each_steps", "_compensation_stack")
        other = State({key: each for key, each in self.values.items() if key in RESERVED and key not in bulky})
        other.set_note(note, value)
        return other.encode()

    @cached_property
    def workflow(self) -> Workflow:
        stored = {key: self.values.get(stored) for key, stored in _DEFINITION.items()}
        stored = self.map_note(CAPS) | self.map_note(PARTITIONING) | stored
        text = codec.encode(stored, what="definition")
        return _shared_workflow(text) if len(text) <= _LONGEST_SHARED else workflow_definition.read(stored)

    # The user's keys.

    def get(self, key: str | None) -> Any:
        return self.values.get(key or "")

    def list_at(self, key: str | None) -> list[Any]:
        return as_list(self.get(key))

    def map_at(self, key: str | None) -> dict[str, Any]:
        return as_map(self.get(key))

    def equals(self, key: str | None, expected: Any) -> bool:
        return phpjson.equal(self.public.get(key or ""), expected)

    @cached_property
    def public(self) -> dict[str, Any]:
        return public(self.values)

    @cached_property
    def public_text(self) -> str:
        return codec.encode(self.public, what="state")

    @cached_property
    def public_bytes(self) -> int:
        """The size that `max_state_bytes` limits."""
        return phpjson.size(self.public_text)

    def with_values(self, values: dict[str, Any]) -> "State":
        """A state with the same definition. Raises if its user's keys cannot be stored."""
        other = State(values)
        other.is_changed, other.workflow, other.public = True, self.workflow, public(values)
        other.public_text = codec.encode(other.public, what="state", max_depth=_MAX_PUBLIC_DEPTH)
        return other

    def with_public(self, given: Mapping[str, Any]) -> "State":
        """A state in which these replace all of the user's keys."""
        return self.with_values({**given, **{key: value for key, value in self.values.items() if key[:1] == "_"}})

    def under(self, output: Mapping[str, Any]) -> dict[str, Any]:
        """The values with a step's output laid over them."""
        return self.values | {
            key: value for key, value in output.items() if key[:1] != "_" or (key in _SET_BY_OUTPUT and is_array(value))
        }

    # Python's notes.

    def note(self, key: str) -> Any:
        return self._notes.get(key)

    def map_note(self, key: str) -> dict[str, Any]:
        return as_map(self.note(key))

    def list_note(self, key: str) -> list[Any]:
        return as_list(self.note(key))

    def maps_in_note(self, key: str) -> dict[str, dict[str, Any]]:
        return {each: as_map(entry) for each, entry in self.map_note(key).items()}

    def numbers_in_note(self, key: str) -> dict[str, int]:
        return {each: whole(number) or 0 for each, number in self.map_note(key).items()}

    def set_note(self, key: str, value: Any) -> None:
        """None removes it."""
        if value != self.note(key):
            notes = as_map(self.values.get(NOTES)) | {key: value}
            self._notes = {each: kept for each, kept in notes.items() if kept is not None}
            self.set(NOTES, self._notes or None)

    # The plugin's keys.

    def set(self, key: str, value: Any) -> None:
        """For `compat` alone. None removes the key."""
        if value is not None:
            self.values[key] = value
        elif self.values.pop(key, None) is None:
            return
        self.is_changed = True

    @property
    def idempotency_key(self) -> str | None:
        return name(self.values.get("_idempotency_key"))

    @property
    def counters(self) -> Counters:
        stored = as_map(self.values.get("_workflow_counters"))
        return Counters(*(whole(stored.get(key)) or 0 for key in Counters._fields))

    def set_counters(self, counters: Counters | None, *, are_stored_elsewhere: bool = False) -> None:
        if counters is not None:
            self.values["_workflow_counters"] = counters._asdict()
            self.is_changed |= not are_stored_elsewhere

    def raise_limits(self, raised: Mapping[str, int]) -> None:
        self.set("_workflow_budget", workflow_definition.read_limits({**self.workflow.limits, **raised}))
        self.set_counters(self.counters)
        del self.workflow

    def set_caps(self, caps: Caps) -> None:
        self.set_note(CAPS, caps.written())
        vars(self).pop("workflow", None)

    @property
    def written_keys(self) -> dict[str, list[str]] | None:
        """For a run that prunes its state: the keys that each step wrote, by the step's index."""
        stored = self.values.get("_step_outputs")
        if self.workflow.prune_after is None or not is_array(stored):
            return None
        listed = {step: map(str, as_list(keys)) for step, keys in as_map(stored).items()}
        return {step: [key for key in keys if key[:1] != "_"] for step, keys in listed.items()}

    def set_written_keys(self, written: dict[str, list[str]]) -> None:
        self.set("_step_outputs", written)

    def forget_steps_after(self, last: int) -> None:
        """Drop the loop counts and written keys of later steps."""
        for key in ("_repeat_steps", "_step_outputs"):
            if key in self.values:
                by_step = as_map(self.values[key]).items()
                self.set(key, {step: kept for step, kept in by_step if step.isdecimal() and int(step) <= last})


def version_spellings(version: str) -> list[str]:
    """What to search stored states for, to find the runs of this version."""
    return phpjson.spellings({"_definition_version": version})


def without_directions(output: Mapping[str, Any]) -> dict[str, Any]:
    """A branch's output, which can neither choose the next step nor count started runs."""
    return {key: value for key, value in output.items() if key not in ("_next_step", "_workflow_budget_delta")}
