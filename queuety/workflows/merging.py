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
    if type(keep) is not int or not isinstance(merged.get("_step_outputs"), (dict, list)):
        return merged
    outputs = phpjson.as_map(merged["_step_outputs"])
    if prune:
        # This entry replaces that of the step's last branch or pass.
        outputs = _without(outputs, [key for key in _keys(outputs.get(str(step_index))) if key not in written])
        _prune(merged, outputs | {str(step_index): written}, step_index - keep)
    else:
        merged["_step_outputs"] = _without(outputs, [key for key in written if state.get(key) != output[key]])
    return merged


def _without(outputs: dict[str, Any], unlisted: list[str]) -> dict[str, Any]:
    """For keys whose last writer will have no entry: an earlier writer's entry must not expire them."""
    if not unlisted:
        return outputs
    return {step: [key for key in _keys(keys) if key not in unlisted] for step, keys in outputs.items()}


def _keys(entry: Any) -> list[str]:
    return [key for key in map(str, phpjson.as_list(entry)) if key[:1] != "_"]


def _prune(state: dict[str, Any], outputs: dict[str, Any], last_expired: int) -> None:
    kept = {step: keys for step, keys in outputs.items() if not step.isdecimal() or int(step) > last_expired}
    rewritten = {key for keys in kept.values() for key in _keys(keys)}
    for step in outputs.keys() - kept.keys():
        for key in _keys(outputs[step]):
            if key not in rewritten and state.get(key) is not None:
                del state[key]
    state["_step_outputs"] = kept
