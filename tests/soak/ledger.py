"""What handlers say that they did, in a file that knows nothing of the database's transactions."""

import os
import re
import secrets
import time
from collections import defaultdict
from pathlib import Path

VARIABLE = "SOAK_LEDGER"


def note(key, name):
    """Record one call, and return a mark that no other call has."""
    mark = f"{os.getpid()}-{secrets.token_hex(4)}"
    # One short append is atomic, and survives the writer's death.
    descriptor = os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, f"{key} {name} {mark}\n".encode())
    finally:
        os.close(descriptor)
    return mark


def next_writer(timeout):
    """Wait for a call to begin, and return the id of its process, or None."""
    deadline = time.monotonic() + timeout
    with Path(os.environ[VARIABLE]).open("rb", buffering=0) as file:
        file.seek(0, os.SEEK_END)
        while time.monotonic() < deadline:
            if found := re.search(rb" (\d+)-\w+\n", file.read()):
                return int(found[1])
            time.sleep(0.003)
    return None


def latest_keys():
    """The keys of the last few calls."""
    with Path(os.environ[VARIABLE]).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 400))
        return {line.split(" ")[0] for line in file.read().decode().splitlines()[1:]}


def read():
    """The marks of the calls, by key and name."""
    calls = defaultdict(list)
    for line in Path(os.environ[VARIABLE]).read_text().splitlines():
        key, name, mark = line.split()
        calls[key, name].append(mark)
    return dict(calls)
