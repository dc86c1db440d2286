"""Makes other people's text safe to print."""

import re

_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*@")


def harmless(text: str, keep: str = "") -> str:
    """`text` with whatever could steer a terminal spelt out, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1***@", text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
