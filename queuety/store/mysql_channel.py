"""Sends statements to MySQL or MariaDB, as many in one round trip as can go together.

A server runs the statements of one packet in their order, and stops at the first that fails.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import compress
from typing import Any, Protocol

from ..values.errors import InvalidArgument
from .dialect import OnResult, RawConnection

_Writers = dict[type, Callable[[Any], str]]

MULTI_STATEMENTS = 1 << 16
"""The client flag that lets a packet have several statements."""


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


@lru_cache(maxsize=64)
def _time(value: datetime) -> str:
    return f"'{value}'"


_ANYWHERE: _Writers = {datetime: _time}
_ON_OUR_OWN: _Writers = _ANYWHERE | {str: _text}


class Literals:
    """Writes values as MySQL literals.

    The driver can do this too, but it is slower by a margin that docs/performance.md gives.
    Doubling quotes and backslashes is complete only in utf8mb4 and without NO_BACKSLASH_ESCAPES. We set both on
    our own connections. On a caller's, text is left to the driver.
    """

    def __init__(self, cursor: Any, *, borrowed: bool) -> None:
        self._cursor = cursor
        self._writers = _ANYWHERE if borrowed else _ON_OUR_OWN

    def each(self, values: Iterable[Any]) -> list[str | int]:
        """For `%s`, which is the quickest way to write an integer."""
        writer, by_driver = self._writers.get, self._by_driver
        return [
            "NULL" if value is None else value if type(value) is int else writer(type(value), by_driver)(value)
            for value in values
        ]

    def rows(self, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> tuple[list[str], list[str]]:
        """The columns that are not NULL throughout, and each row's values for those in brackets."""
        if len(rows) == 1:
            given = [value is not None for value in rows[0]]
            return [*compress(names, given)], [f"({','.join(map(str, self.each(compress(rows[0], given))))})"]
        kept, pattern, varying = [], [], []
        for name, column in zip(names, zip(*rows, strict=True), strict=True):
            distinct = set(column)
            written = dict(zip(distinct, self.each(distinct), strict=True))
            if len(written) > 1:
                pattern.append("%s")
                varying.append(map(written.get, column))
            elif column[0] is not None:
                pattern.append(str(written[column[0]]).replace("%", "%%"))
            else:
                continue
            kept.append(name)
        template = f"({','.join(pattern)})"
        return kept, [template % row for row in (zip(*varying, strict=True) if varying else [()] * len(rows))]

    def _by_driver(self, value: Any) -> str:
        return str(self._cursor.mogrify("%s", [value]))


class Server(Protocol):
    max_statement_bytes: int
    is_cluster: bool
    has_returning: bool


class MySQLChannel:
    def __init__(self, server: Server, connection: RawConnection, *, borrowed: bool) -> None:
        self._server = server
        self._connection = connection
        self._cursor = connection.cursor()
        self._literals = Literals(self._cursor, borrowed=borrowed)
        self._room = min(server.max_statement_bytes // 5, 2**20)  # A character can take four bytes.
        # A cluster can abort a transaction between any two statements, so there each gets its own answer.
        self.can_queue = not borrowed and not server.is_cluster and bool(connection.client_flag & MULTI_STATEMENTS)
        self._queue: list[tuple[str, OnResult | None]] = []
        self._queued_size = 0
        self._unanswered: list[OnResult | None] = []

    def execute(self, sql: str, params: Sequence[Any]) -> Any:
        return self._send_now(sql % tuple(self._literals.each(params)))

    def send(self, sql: str, params: Sequence[Any], then: OnResult | None) -> None:
        self._send_soon(sql % tuple(self._literals.each(params)), then)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[int]:
        new_ids: list[int] = []
        for query, count in self._inserts(table, columns, rows):
            if count == 1:
                new_ids.append(self._send_now(query).lastrowid)
            elif self._server.is_cluster and self._server.has_returning:
                # Galera changes the spacing of ids whenever a node comes or goes.
                new_ids += sorted(row[0] for row in self._send_now(query + " RETURNING id").fetchall())
            else:
                # InnoDB reserves the ids of a plain INSERT together, spaced by this setting.
                self._send_soon(query, None)
                ((first, step),) = self._send_now("SELECT LAST_INSERT_ID(), @@auto_increment_increment").fetchall()
                new_ids += range(first, first + step * count, step)
        return new_ids

    def send_rows(
        self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], then: OnResult | None
    ) -> None:
        for query, _ in self._inserts(table, columns, rows):
            self._send_soon(query, then)
            then = None

    def send_ahead(self) -> None:
        if self._queue:
            self._queue.insert(0, ("DO 0", None))  # The driver waits for the first answer, so make that a quick one.
            self._send_queue()

    def catch_up(self) -> None:
        if self._queue:
            self._send_queue()
        self._read_answers()

    def commit(self) -> None:
        if self._queue or self._unanswered:
            self._send_now("COMMIT")
        else:
            self._connection.commit()

    def _send_queue(self) -> None:
        queue, self._queue, self._queued_size = self._queue, [], 0
        self._read_answers()
        self._cursor.execute(";".join([query for query, _ in queue]))
        first, *self._unanswered = [then for _, then in queue]
        if first:
            first(self._cursor)

    def _read_answers(self) -> None:
        unanswered, self._unanswered = self._unanswered, []
        for then in unanswered:
            self._cursor.nextset()
            if then:
                then(self._cursor)

    def _inserts(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[tuple[str, int]]:
        """Statements that each fit a packet, and how many rows they have."""
        given, texts = self._literals.rows(columns, rows)
        head = f"INSERT INTO `{table}` ({','.join(given)}) VALUES "
        start = size = 0
        if sum(map(len, texts)) > self._room:
            for end, text in enumerate(texts):
                if end > start and size + len(text) > self._room:
                    yield head + ",".join(texts[start:end]), end - start
                    start, size = end, 0
                size += len(text)
        yield head + ",".join(texts[start:]), len(texts) - start

    def _send_now(self, query: str) -> Any:
        if self._queue or self._unanswered or len(query) > self._room:
            self._send_soon(query, None)
            self.catch_up()
        else:
            self._cursor.execute(query)
        return self._cursor

    def _send_soon(self, query: str, then: OnResult | None) -> None:
        if self._queued_size + len(query) > self._room:
            self._check_size(query)
            self.catch_up()
        self._queue.append((query, then))
        self._queued_size += len(query) + 1
        if not self.can_queue:
            self.catch_up()

    def _check_size(self, query: str) -> None:
        # Past the limit a server just drops the connection, which would look like an outage.
        limit = self._server.max_statement_bytes
        if len(query) * 4 >= limit and (size := len(query.encode(errors="replace")) + 1) >= limit:
            raise InvalidArgument(
                f"Storing this takes {size} bytes, and the server's max_allowed_packet is {limit}. "
                "Store a reference instead, or raise that setting."
            )
