"""A few connections, shared by all the threads of a process.

SQLAlchemy's pool would do, but its bookkeeping is a tenth of the time of a dispatch.
"""

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from .dialect import RawConnection
from .faults import Conflict

_PATIENCE = 30


class Pool:
    def __init__(self, connect: Callable[[], RawConnection], size: int) -> None:
        self._connect = connect
        self._idle: list[RawConnection] = []
        self._turns: SimpleQueue[None] = SimpleQueue()
        for _ in range(size):
            self._turns.put(None)

    def take(self) -> RawConnection:
        """The connection that was used last, so that the others are opened only if threads overlap."""
        try:
            self._turns.get(timeout=_PATIENCE)
        except Empty:
            raise Conflict("All of this process's database connections stayed in use.") from None
        try:
            try:
                return self._idle.pop()
            except IndexError:
                pass
            return self._connect()
        except BaseException:
            self._turns.put(None)
            raise

    def give_back(self, connection: RawConnection, *, reusable: bool) -> None:
        try:
            if reusable:
                self._idle.append(connection)
            else:
                _close(connection)
        finally:
            self._turns.put(None)

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                _close(self._idle.pop())


def _close(connection: RawConnection) -> None:
    with suppress(Exception):
        connection.close()
