"""The result of a check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_MOST_NAMED = 5


@dataclass(frozen=True)
class Check:
    check: str
    """What was checked, such as `server`, `schema`, `workers` or `retention`."""
    result: Literal["ok", "fixed", "warning", "error"]
    message: str
    fix: str = ""


def or_ok(found: Iterable[Check], check: str, message: str) -> list[Check]:
    return list(found) or [Check(check, "ok", message)]


def some(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    ordered = sorted(names)
    rest = len(ordered) - _MOST_NAMED
    return ", ".join(ordered[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
