"""A few connections, shared by all the threads of a process.

SQLAlchemy's pool would do, but it slows each dispatch and the start of every process: see docs/performance.md.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from ..values import clock
from .dialect import Conflict, RawConnection

_PATIENCE = 3


class Pool:
    """The size is a soft limit. A handler that is stopped in mid-call can take its turn with it, so when no
    turn comes for a while one thread goes ahead without, and giving back then makes good the loss.
    """

    def __init__(self, connect: Callable[[], RawConnection], size: int) -> None:
        self._connect = connect
        self._size = size
        self._idle: list[RawConnection] = []
        self._turns: SimpleQueue[None] = SimpleQueue()
        self._overflowed_at = -float("inf")
        for _ in range(size):
            self._turns.put(None)

    def take(self) -> RawConnection:
        """The connection that was used last, so that the others are opened only if threads overlap."""
        self._wait_for_turn()
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            return self._connect()
        except BaseException:
            self._pass_turn()
            raise

    def give_back(self, connection: RawConnection, *, reusable: bool) -> None:
        if reusable and len(self._idle) < self._size:
            self._idle.append(connection)
        else:
            _close(connection)
        self._pass_turn()

    def _wait_for_turn(self) -> None:
        try:
            self._turns.get(timeout=_PATIENCE)
        except Empty:
            if clock.monotonic() - self._overflowed_at < _PATIENCE:
                raise Conflict("All of this process's database connections stayed in use.") from None
            self._overflowed_at = clock.monotonic()

    def _pass_turn(self) -> None:
        if self._turns.qsize() < self._size:
            self._turns.put(None)

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                _close(self._idle.pop())

    @contextmanager
    def emptied(self) -> Iterator[None]:
        """Wait for the connections that are in use, close them all, and lend none until the block ends."""
        try:
            with suppress(Empty):
                for _ in range(self._size):
                    self._turns.get(timeout=_PATIENCE)
            self.close_idle()
            yield
        finally:
            for _ in range(self._size):
                self._pass_turn()


def _close(connection: RawConnection) -> None:
    with suppress(Exception):
        connection.close()
