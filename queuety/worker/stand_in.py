"""Keeps a worker's leases while a C call holds the GIL, which stops the thread that renews them.

Each process that runs workers starts one small child, and reports every renewal to it through a pipe. When the
reports stop although the process is neither dead nor frozen, the child renews all that the process holds.
"""

import logging
import marshal
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ..runtime.core import Runtime
from ..values import clock
from ..values.lease import token_prefix

log = logging.getLogger("queuety")

_targets: WeakKeyDictionary[Runtime, bytes | None] = WeakKeyDictionary()


class StandIn:
    """Reports one worker's renewals to the child."""

    def __init__(self, runtime: Runtime) -> None:
        if runtime not in _targets:
            _targets[runtime] = _target(runtime)
        self._target = _targets[runtime]
        self._lease = runtime.settings.lease_seconds
        self._lock = threading.Lock()

    def report(self, renewed_at: float, longest: float) -> None:
        """Have the child renew the leases if no further report comes, until `longest` seconds after `renewed_at`."""
        with self._lock:
            if self._target:
                _child.send((id(self), (clock.monotonic() - renewed_at, self._lease, longest, self._target)))

    def close(self) -> None:
        with self._lock:
            if self._target:
                _child.send((id(self), None))
            self._target = None


def _target(runtime: Runtime) -> bytes | None:
    """What the child needs to reach the tables, or None if there can be no child."""
    if not hasattr(os, "posix_spawn") or not sys.executable or getattr(sys, "frozen", False):
        return None
    settings = runtime.settings
    chosen = {name: getattr(settings, name) for name in ("table_prefix", "lease_seconds", "read_timeout")}
    chosen["table_names"] = dict(settings.table_names)
    path = [*map(str, sys.path), str(Path(__file__).parents[2])]
    try:
        return marshal.dumps((path, *_connection(runtime), runtime.db.prefix, chosen))
    except ValueError:
        log.warning(
            "This engine's way to connect cannot be passed to another process, so a C call that holds the GIL "
            "for %g s will lose its job. Give Queuety a URL, or connect_args of plain values.",
            settings.lease_seconds,
        )
        return None


def _connection(runtime: Runtime) -> tuple[str, dict[str, Any] | None]:
    """A URL, and for a SQLAlchemy engine the arguments that it gives its driver."""
    source = runtime.db.source
    if not runtime.db.dialect.is_server:
        return runtime.db.dialect.describe(), None
    if isinstance(source, str):
        return source, None
    from ..store.engines import driver_arguments

    return f"{source.url.drivername}://", driver_arguments(source)


class _StandInProcess:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pipe: int | None = None
        self._pid = 0

    def send(self, message: Any) -> None:
        with self._lock:
            try:
                if self._pipe is None:
                    self._pipe = self._start()
                os.write(self._pipe, marshal.dumps(message))
            except OSError as error:
                log.warning("The process that stands in for a busy worker will be started again: %s", error)
                if self._pipe is not None:
                    self._close()
                    with suppress(ChildProcessError):
                        os.waitpid(self._pid, 0)

    def forget(self) -> None:
        """After a fork, whose child needs one of its own."""
        self._lock = threading.Lock()
        self._close()

    def _close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
        self._pipe = None

    def _start(self) -> int:
        program, pid = Path(__file__).with_name("stand_in_process.py"), os.getpid()
        reader, writer = os.pipe()
        try:
            self._pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-S", "-P", str(program), str(pid), token_prefix(pid)],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)],
                # These go to a whole group, and the worker's handlers then still have time to finish.
                setsigmask=[signal.SIGINT, signal.SIGTERM],
            )
        except OSError:
            os.close(writer)
            raise
        finally:
            os.close(reader)
        return writer


_child = _StandInProcess()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_child.forget)
