"""Reads a workflow's definition from a JSON or YAML file.

Stored definitions are read as leniently as PHP reads them. A file is checked more strictly, since a
misspelt budget that was silently ignored would cost money.
"""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from ..values import codec, limits, options, textfile
from ..values.definitions import ITEM_MODES, LIMITS, MAX_NESTING
from ..values.errors import InvalidArgument
from ..values.fields import FIELD_TYPES, Field
from ..values.options import NO_OPTIONS, JobOptions
from ..values.partitions import PARTITION_KEYS
from ..values.spending import CAP_KEYS
from . import options as stored_options
from .arrays import as_list, as_map

MAX_BYTES = 2**22

_NUMBERS = ("max_attempts", "prune_after", "deadline_seconds")
_KEYS = (
    *("name", "steps", "queue", "priority", "cancel_handler", "deadline_handler", "definition_version"),
    *("definition_hash", "workflow_budget", "compensate_on_failure", "description", "$schema", *_NUMBERS),
    *CAP_KEYS,
    *PARTITION_KEYS,
)
_TEXT = re.compile(r"name|queue|class|target_step|definition_version|.*_(key|name|class)")
_PLAIN_OPTIONS = ("queue", "priority", "max_attempts", "cost_units", "charge_to", "partition")
_ANY_STEP = " ".join(JobOptions._fields) + (
    " type name description compensation payload config retry resources timeout_seconds job_delay_seconds job_delay"
)
_STEP_KEYS = {
    "single": "class",
    "parallel": "handlers branches",
    "for_each": "items_key class result_key mode quorum reducer reducer_class",
    "delay": "delay_seconds",
    "wait_for_signal": "signal_name signal_names wait_mode result_key match_payload correlation_key human_wait"
    " decision_map expires_in on_expiry title show fields",
    "wait_for_workflows": "workflow_ids workflow_id_key workflow_group_key wait_mode quorum result_key"
    " as_list expires_in on_expiry",
    "repeat": "repeat_mode target_step state_key expected condition condition_class max_iterations per_entry",
    "run_workflow": "workflow_name workflow_steps workflow_queue workflow_priority workflow_max_attempts"
    " workflow_max_spend workflow_on_exhausted workflow_charge_to workflow_partition workflow_max_active_runs",
    "start_workflows": "items_key result_key payload_key inherit_state group_key workflow_definition",
}
_ONE_OF = {
    "for_each": ("items_key",),
    "delay": ("delay_seconds",),
    "wait_for_workflows": ("workflow_ids", "workflow_id_key", "workflow_group_key"),
    "repeat": ("state_key", "condition", "condition_class"),
    "start_workflows": ("items_key",),
}
_CHOICES = {"mode": ITEM_MODES, "wait_mode": ("all", "any", "quorum"), "repeat_mode": ("while", "until")}
_SWITCHES = ("inherit_state", "as_list", "per_entry")
_OPTIONS = {
    **dict.fromkeys(("timeout", "timeout_seconds", "delay", "job_delay", "job_delay_seconds"), "a number of seconds"),
    "backoff": f"{', '.join(options.BACKOFFS)} or a list of seconds",
    "rate_limit": "a pair of numbers, [runs, seconds]",
    "concurrency_limit": "a whole number",
}
_LEAST = {"quorum": 1, "max_iterations": 1, "delay_seconds": 0, "expires_in": 1}


def read(path: str | PathLike[str]) -> dict[str, Any]:
    document = textfile.read_document(path, what="workflow definition", max_bytes=MAX_BYTES)
    try:
        stored = codec.normalize_map(document, what="definition")
        _check(stored, 0)
    except InvalidArgument as error:
        raise InvalidArgument(f"{path}: {error}") from None
    return {"name": Path(path).stem} | stored


def problem(stored: dict[str, Any]) -> str | None:
    """What a file with this definition would be refused for."""
    try:
        _check(stored, 0)
    except InvalidArgument as error:
        return str(error)
    return None


def _check(stored: dict[str, Any], depth: int) -> None:
    if depth > MAX_NESTING:
        raise InvalidArgument(f"Child workflows can be nested at most {MAX_NESTING} levels deep.")
    for key in stored:
        if key in LIMITS:
            raise InvalidArgument(f"Put {key} inside `workflow_budget`.")
        limits.require_known(key, _KEYS, "key")
    _require_text(stored)
    budget = stored.get("workflow_budget") or {}
    if not isinstance(budget, dict):
        raise InvalidArgument("`workflow_budget` must be an object.")
    for name, limit in budget.items():
        limits.require_known(name, LIMITS, "budget")
        limits.whole(limit, name, 1)
    for key in _NUMBERS:
        if stored.get(key) is not None:
            limits.whole(stored[key], key, 1)
    if stored.get("priority") is not None:
        options.priority(stored["priority"])
    if not isinstance(stored.get("compensate_on_failure") or False, bool):
        raise InvalidArgument("`compensate_on_failure` must be true or false, without quotes.")
    names = []
    for index, step in enumerate(as_list(stored.get("steps"))):
        names.append(str(step.get("name") if isinstance(step, dict) else index))
        try:
            if isinstance(step, dict):
                _check_step(step, names[:-1], depth)
        except InvalidArgument as error:
            raise InvalidArgument(f"Step {index}: {error}") from None


def _check_step(step: dict[str, Any], earlier: list[str], depth: int) -> None:
    given = {key: value for key, value in step.items() if value is not None}
    kind = str(given.get("type", "single"))
    limits.require_known(kind, _STEP_KEYS, "step type")
    for key, value in given.items():
        limits.require_known(key, f"{_STEP_KEYS[kind]} {_ANY_STEP}".split(), f"key of a {kind} step")
        if key in _CHOICES:
            limits.require_known(str(value), _CHOICES[key], key)
        if key in _LEAST:
            limits.whole(value, key, _LEAST[key])
    _require_text(given)
    _require_usable(given)
    JobOptions.checked({key: given[key] for key in _PLAIN_OPTIONS if key in given}, least_cost=0)
    if kind in _ONE_OF and given.keys().isdisjoint(_ONE_OF[kind]):
        raise InvalidArgument(f"A {kind} step needs {' or '.join(_ONE_OF[kind])}.")
    if kind == "repeat" and given.get("target_step") not in earlier:
        raise InvalidArgument("`target_step` must be the `name` of an earlier step.")
    for key in ("show", "fields"):
        if not isinstance(given.get(key, []), list):
            raise InvalidArgument(f"`{key}` must be a list.")
    for field in (each for each in given.get("fields", []) if isinstance(each, dict)):
        limits.text(field.get("name", ""), "field's name", limits.KEY)
        limits.require_known(str(field.get("type", "text")), FIELD_TYPES, "type of field")
        for key in field:
            limits.require_known(key, vars(Field("")), "key of a field")
    if kind == "run_workflow":
        _check({"steps": given.get("workflow_steps")}, depth + 1)
    if kind == "start_workflows":
        _check(as_map(given.get("workflow_definition")), depth + 1)


def _require_usable(step: dict[str, Any]) -> None:
    """Refuse a value that reading would ignore, or take for its opposite."""
    for key, value in step.items():
        if key in _SWITCHES and not isinstance(value, bool):
            raise InvalidArgument(f"`{key}` must be true or false, without quotes, not {value!r:.40}.")
        if key in _OPTIONS and value not in (0, [], {}) and stored_options.of_step({key: value}) == NO_OPTIONS:
            raise InvalidArgument(f"`{key}` must be {_OPTIONS[key]}, not {value!r:.40}.")


def _require_text(stored: dict[str, Any]) -> None:
    """The plugin takes a step's name as a number too, and ignores any other of these that is not text."""
    for key, value in stored.items():
        if _TEXT.fullmatch(key) and not isinstance(value, str | None) and not (key == "name" and type(value) is int):
            raise InvalidArgument(f"`{key}` must be text in quotes, not {value!r:.40}.")
