"""Gives a handler the dicts that it asks for, where PHP has stored them as lists."""

from collections.abc import Iterable
from typing import Any

from .arrays import as_map


def restore_arguments(values: dict[str, Any], names: Iterable[str]) -> None:
    """For arguments that should be dicts, and that PHP has stored as lists."""
    for name in names:
        if isinstance(values.get(name), list):
            values[name] = as_map(values[name])


def restored(value: Any, lists: list[Any]) -> Any:
    """A copy in which these very lists are the maps that they were before PHP stored them."""
    ids = set(map(id, lists))

    def mended(each: Any) -> Any:
        if isinstance(each, dict) or id(each) in ids:
            return {key: mended(member) for key, member in as_map(each).items()}
        return [mended(member) for member in each] if isinstance(each, list) else each

    return mended(value) if lists else value
