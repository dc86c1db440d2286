"""Keeps the passwords of URLs out of what is printed."""

import re

_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*@")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1***@", text)
