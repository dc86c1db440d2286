"""Lays a step's output over the state."""

from typing import Any

from ..values import phpjson

_REPLACEABLE = ("_workflow_groups", "_repeat_steps")


def merge(state: dict[str, Any], output: dict[str, Any], step_index: int, *, prune: bool = True) -> dict[str, Any]:
    """A new state. `state` itself is not changed."""
    merged = dict(state)
    written = []
    for key, value in output.items():
        if key[:1] != "_":
            merged[key] = value
            written.append(key)
        elif key in _REPLACEABLE and isinstance(value, (dict, list)):
            merged[key] = value
    keep = merged.get("_prune_state_after")
    if prune and type(keep) is int and isinstance(merged.get("_step_outputs"), (dict, list)):
        _prune(merged, phpjson.as_map(merged["_step_outputs"]) | {str(step_index): written}, step_index - keep)
    return merged


def _prune(state: dict[str, Any], outputs: dict[str, Any], last_expired: int) -> None:
    kept = {step: keys for step, keys in outputs.items() if not step.isdecimal() or int(step) > last_expired}
    rewritten = {str(key) for keys in kept.values() for key in phpjson.as_list(keys)}
    for step in outputs.keys() - kept.keys():
        for key in map(str, phpjson.as_list(outputs[step])):
            if key not in rewritten and state.get(key) is not None:
                del state[key]
    state["_step_outputs"] = kept
