"""What the store needs from a kind of database, and what a failed statement means for its transaction.

Each dialect maps its driver's errors to those here. Only one that is known to come from a statement's own values is a
plain `DatabaseError`, for which a job can be blamed. Any other is a `DatabaseUnavailable`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Protocol

from ..values.errors import ConfigurationError, DatabaseError, DatabaseUnavailable, QueuetyError

RawConnection = Any
"""A DB-API connection."""


OnResult = Callable[[Any], object]
"""Is given the driver's cursor once a statement has run."""


class Conflict(DatabaseUnavailable):
    """A deadlock, a lock that took too long or a lost certification: roll back and try again."""


class Disconnected(DatabaseUnavailable):
    """The connection is gone, or could not be made."""


class Refused(DatabaseUnavailable):
    """The database answers, but with an error that may pass: it is full, read-only or over a quota, say."""


class Reconfigured(Refused, ConfigurationError):
    """A database that has worked is unfit at present, as when a privilege is withdrawn."""


class Duplicate(DatabaseError):
    """Another transaction has just taken the same unique key. Reading again will find its row."""


class AlreadyDone(DatabaseError):
    """The table, column or index that a statement would add is there."""


class Channel(Protocol):
    """Statements run in the order in which they are given. `send` and `send_rows` may queue theirs."""

    can_queue: bool

    def execute(self, sql: str, params: Sequence[Any]) -> Any:
        """Run a statement, and return the driver's cursor."""

    def send(self, sql: str, params: Sequence[Any], then: OnResult | None) -> None: ...

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[int]:
        """Insert rows in order, and return their ids."""

    def send_rows(
        self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], then: OnResult | None
    ) -> None:
        """Insert rows in order. `then` is for the first statement."""

    def send_ahead(self) -> None:
        """Have the server begin on what is queued. Its answers are read before anything else is sent."""

    def catch_up(self) -> None:
        """Run what is queued."""

    def commit(self) -> None:
        """Run what is queued, and commit unless any of it fails."""


class Dialect(ABC):
    """Connects, and holds the SQL that differs. One instance serves one database."""

    is_server: ClassVar[bool]
    placeholder: ClassVar[str]
    fragments: ClassVar[Mapping[str, str]]
    """What `{for_update}` and the like stand for in a statement."""
    list_tables: ClassVar[str]
    clock_query: ClassVar[str | None] = None
    """Gives the server's Unix time. None where all processes share one machine's clock."""

    max_statement_bytes: int
    is_cluster: bool = False
    """Row locks hold on one node only, so a transaction must write what it wants to exclude others from."""

    @abstractmethod
    def connect(self, *, writer: bool) -> RawConnection:
        """A new connection. A reader's is in autocommit mode."""

    @abstractmethod
    def begin(self, connection: RawConnection) -> None:
        """Make sure that a write transaction is open."""

    @abstractmethod
    def in_autocommit(self, connection: RawConnection) -> bool:
        """Whether a caller's connection has no transaction for us to join."""

    def in_unicode(self, connection: RawConnection) -> AbstractContextManager[None]:
        """Let a caller's connection carry any text for a while."""
        return nullcontext()

    @abstractmethod
    def channel(self, connection: RawConnection, *, borrowed: bool) -> Channel:
        """The way to send statements on a connection, ours or a caller's."""

    @abstractmethod
    def translate(self, error: Exception) -> QueuetyError | None:
        """Our error for one of the driver's, or None if it is not the driver's."""

    @abstractmethod
    def indexed(self, table: str, index: str) -> str:
        """A table reference that makes the planner use this index."""

    @abstractmethod
    def on_conflict(self, keys: Sequence[str], assignments: Sequence[str]) -> str:
        """The tail that turns an INSERT into an upsert."""

    @abstractmethod
    def describe(self) -> str:
        """Where the database is, for people. Never has the password."""

    def close(self) -> None:  # noqa: B027
        """Release what outlives the connections."""
