"""Finds and reads the text files in a folder, whatever else is in it."""

import codecs
import os
import re
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote

_MOST_ENTRIES = 2000
_MOST_BYTES = 2**20
_LONGEST_NAME = 200
_SKIPPED = ("__pycache__", "node_modules", "vendor", "venv")
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x19]|\A%PDF-")


def find(folder: Path) -> Iterator[tuple[int, str]]:
    """The size and name of each text file among the first entries. Hidden files and links are left out."""
    for path in islice(_walk(folder), _MOST_ENTRIES):
        try:
            facts, name = path.lstat(), to_name(path.relative_to(folder))
            if stat.S_ISREG(facts.st_mode) and len(name) <= _LONGEST_NAME and _is_text(_head(path, 1024)):
                yield facts.st_size, name
        except OSError:
            continue


def read(path: Path) -> str:
    data = _head(path, _MOST_BYTES)
    return data.decode("utf-16" if data.startswith(_UTF16) else "utf-8-sig", errors="replace")


def to_name(path: Path) -> str:
    """A path as text that JSON can hold, even if its bytes are not UTF-8."""
    return re.sub("[%\udc80-\udcff]", lambda found: quote(found[0], errors="surrogateescape"), str(path))


def to_path(name: str) -> Path:
    return Path(unquote(name, errors="surrogateescape"))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        yield from (Path(parent, name) for name in (*sorted(files), *folders) if not name.startswith("."))


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_text(head: bytes) -> bool:
    return bool(head) and (head.startswith(_UTF16) or not _BINARY.search(head))
