"""Reads a workflow's definition from a JSON file.

The engine reads definitions as leniently as PHP does. A person's file gets a stricter look, since a
misspelt budget that was silently ignored would cost money.
"""

from collections.abc import Collection
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from ..values import limits, phpjson, textfile
from ..values.errors import InvalidArgument
from ..workflows import budgets
from ..workflows.step import Step

MAX_BYTES = 2**22

_NUMBERS = ("max_attempts", "prune_after", "deadline_seconds")
_KEYS = (
    *("name", "steps", "queue", "priority", "cancel_handler", "deadline_handler", "definition_version"),
    *("definition_hash", "workflow_budget", "compensate_on_failure", "description", "$schema", *_NUMBERS),
)


def read(path: str | PathLike[str]) -> dict[str, Any]:
    document = textfile.read_json(path, what="workflow definition", max_bytes=MAX_BYTES)
    try:
        bundle = phpjson.normalize_map(document, what="definition")
        _check(bundle)
    except InvalidArgument as error:
        raise InvalidArgument(f"{path}: {error}") from None
    return {"name": Path(path).stem} | bundle


def _check(bundle: dict[str, Any]) -> None:
    for key in bundle:
        if key in budgets.LIMITS:
            raise InvalidArgument(f"Put {key} inside `workflow_budget`.")
        _require_known(key, _KEYS, "key")
    budget = bundle.get("workflow_budget") or {}
    if not isinstance(budget, dict):
        raise InvalidArgument("`workflow_budget` must be an object.")
    for name, limit in budget.items():
        _require_known(name, budgets.LIMITS, "budget")
        limits.whole(limit, name, 1)
    for key in _NUMBERS:
        if bundle.get(key) is not None:
            limits.whole(bundle[key], key, 1)
    for step in phpjson.as_list(bundle.get("steps")):
        if isinstance(step, dict):
            _require_known(str(step.get("type", "single")), Step.types, "step type")
            _check(phpjson.as_map(step.get("workflow_definition")))


def _require_known(word: str, known: Collection[str], what: str) -> None:
    if word not in known:
        hint = get_close_matches(word, known, n=1) or known
        raise InvalidArgument(f"There is no {what} {word!r:.60}. Use {', '.join(hint)}.")
