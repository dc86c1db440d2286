"""Finds and names the keys that a user meant to leave in a state, or to read there."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any

_MOST_NAMED = 3
_ABSENT = object()


def reserved_keys(values: Iterable[str], allowed: Collection[str] = ()) -> str:
    """Names those keys that start with an underscore. Empty if there are none."""
    reserved = [key for key in values if key[:1] == "_" and key not in allowed]
    return named(reserved) if reserved else ""


def changed_keys(given: dict[str, Any], original: Mapping[str, Any], returned: Collection[str]) -> list[str]:
    """The keys that a handler has set, removed or altered in its copy of the state, and has not returned."""
    if not _differs(given, original):
        return []
    # `dict`'s own methods, since a subclass may copy each value that is read.
    keys = (key for key in dict.keys(given) | original.keys() if key not in returned)
    return [key for key in keys if _differs(dict.get(given, key, _ABSENT), original.get(key, _ABSENT))]


def changed_in_place(handler: str, keys: Collection[str], what: str) -> str:
    return (
        f"{handler} changed {named(keys)} in its copy of the {what}, and that is lost. "
        f"Return the keys to keep (None to clear one), or work on a copy."
    )


def suggestion(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that names the candidate nearest to a misspelt word, if one is near."""
    short = [each for each in islice(candidates, 1000) if len(each) < 300]
    nearest = get_close_matches(word, short, n=1, cutoff=cutoff)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""


def named(keys: Collection[object]) -> str:
    shown = sorted(f"{key!r:.60}" for key in keys)
    return ", ".join(shown[:_MOST_NAMED]) + " and others" * (len(shown) > _MOST_NAMED)


def _differs(value: Any, original: Any) -> bool:
    try:
        return value is not original and bool(value != original)
    except Exception:  # It has put something there that is not JSON, such as an array.
        return True
