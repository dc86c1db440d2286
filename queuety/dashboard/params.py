"""The values of a path, a query or a form, checked as they are read."""

import re
from collections.abc import Iterable
from typing import Any

from ..values import limits, textfile
from ..values.errors import InvalidArgument


class Params:
    def __init__(self, pairs: Iterable[tuple[str, str]], *, by: str | None = None) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name, []).append(value)
        self.by = by or self.text("by")
        """Who sent them: as the host app has said, or else as that person has."""

    def every(self, name: str) -> list[str]:
        """The values of a repeated field, as they were sent."""
        return self._values.get(name, [])

    def starting(self, prefix: str) -> dict[str, str]:
        """The fields with such a name, by the rest of it."""
        return {name.removeprefix(prefix): sent[-1] for name, sent in self._values.items() if name.startswith(prefix)}

    def text(self, name: str) -> str | None:
        """None if it is missing or blank."""
        return self._values.get(name, [""])[-1].strip() or None

    def required(self, name: str) -> str:
        if (text := self.text(name)) is None:
            raise InvalidArgument(f"The field {name} is missing.")
        return text

    def number(self, name: str) -> int | None:
        return None if self.text(name) is None else self.required_number(name)

    def required_number(self, name: str) -> int:
        text = self.required(name)
        if not re.fullmatch(r"[0-9]{1,19}", text):
            raise InvalidArgument(f"{name} must be a whole number, not {text[:40]!r}.")
        return limits.whole(int(text), name, 0)

    def json(self, name: str) -> Any:
        text = self.text(name)
        return None if text is None else textfile.parse_json(text, name)

    @property
    def id(self) -> int:
        return self.required_number("id")

    @property
    def before(self) -> int | None:
        return self.number("before")
