"""Escapes untrusted text for a terminal, and writes counts."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Controls, line breaks, overrides of the writing direction, and what cannot be encoded."""


def harmless(text: str, keep: str = "") -> str:
    """`text` with its control characters escaped, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
