"""A connection in use: runs statements, which are written as `statements.py` describes.

A write whose outcome the caller does not need is queued. It shares a round trip with the next statement that needs
an answer, or with COMMIT, and any error of its own is raised there.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import compress
from typing import Any, NamedTuple, NoReturn, TypeVar

from ..values import clock
from ..values.errors import DatabaseError, DatabaseUnavailable, InvalidArgument
from ..values.rows import Row
from .dialect import Conflict, RawConnection
from .statements import Statements

T = TypeVar("T")

_CLOCK_CHECK_SECONDS = 10
_NEAR_SECONDS = 0.001
_ERROR_COLUMNS = ("error_message", "error_class", "error_trace")
_LACKING = {"utf8mb4": "", "utf8mb3": "[^\0-\uffff]", "utf8": "[^\0-\uffff]", "latin1": "[^\0-\x7f\xa0-\xff]"}
"""The characters that each character set cannot store."""


class CommitProof(NamedTuple):
    """A row that exists as described if, and only if, a transaction committed."""

    table: str
    values: Mapping[str, Any]


class Answer:
    """The rows of a query that may still be queued."""

    def __init__(self, tx: "Tx") -> None:
        self._tx: Tx | None = tx
        self._rows: Sequence[tuple[Any, ...]] = ()

    @property
    def has_come(self) -> bool:
        return self._tx is None

    def can_come_in(self, tx: "Tx") -> bool:
        """False if the transaction that asked has failed."""
        return self._tx in (None, tx)

    @property
    def rows(self) -> Sequence[tuple[Any, ...]]:
        if self._tx:
            self._tx.catch_up()
        return self._rows

    def read_from(self, cursor: Any) -> None:
        self._rows, self._tx = cursor.fetchall(), None


class Tx:
    """Created by `Database`. Only modules of the store call its methods."""

    def __init__(self, statements: Statements, connection: RawConnection, *, borrowed: bool = False) -> None:
        self.dialect = statements.dialect
        self.names = statements.names
        self.borrowed = borrowed
        self.met_duplicate = False
        self.proof: CommitProof | None = None
        self.is_harmless_twice = False
        """Whether running the transaction again, at any later time, would change nothing."""
        self._statements = statements
        self._channel = self.dialect.channel(connection, borrowed=borrowed)
        self._savepoints = 0
        self._conflict: Conflict | None = None
        self._needs_answer = False
        """Whether a queued statement must be heard from before COMMIT is sent."""

    @property
    def latency(self) -> float:
        """The seconds that a round trip takes, whatever it carries."""
        return self._statements.shortest_trip or 0

    def execute(self, sql: str, *params: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        return int(self._run(sql, params).rowcount)

    def send(self, sql: str, *params: Any) -> None:
        """Queue a write."""
        self._call(self._channel.send, *self._statements.bind(sql, params, self.borrowed), None)

    def expect(self, count: int, problem: str, sql: str, *params: Any) -> None:
        """Queue a write that must change this many rows. If it does not, the transaction starts again."""

        def check(cursor: Any) -> None:
            if cursor.rowcount != count:
                self._conflict = Conflict(problem)

        self._call(self._channel.send, *self._statements.bind(sql, params, self.borrowed), check)
        self._needs_answer = True

    def ask(self, sql: str, *params: Any) -> Answer:
        """Queue a query."""
        answer = Answer(self)
        self._call(self._channel.send, *self._statements.bind(sql, params, self.borrowed), answer.read_from)
        return answer

    @property
    def can_send_ahead(self) -> bool:
        """Whether `send_ahead` is likely to save more than its round trip."""
        return self._channel.can_queue and self.latency < _NEAR_SECONDS

    def send_ahead(self) -> None:
        """Have the server run what is queued while the caller goes on."""
        self._call(self._channel.send_ahead)

    def catch_up(self) -> None:
        """Run what is queued."""
        self._call(self._channel.catch_up)
        self._needs_answer = False

    def prepare_commit(self) -> None:
        """Leave only those statements queued that can go with COMMIT.

        As a rule that needs a proof. It tells the outcome if no answer comes, and its lock keeps a second try from
        overtaking a packet that is still on its way.
        """
        if self._needs_answer or not (self.proof or self.is_harmless_twice):
            self.catch_up()

    def commit(self) -> None:
        self._call(self._channel.commit)

    def all(self, sql: str, *params: Any) -> Sequence[tuple[Any, ...]]:
        return self._fetch(self._run(sql, params))

    def packed(self, columns: Sequence[str], long: int, source: str, *params: Any) -> Sequence[Sequence[Any]]:
        """`SELECT columns source`, for short texts and integers followed by `long` columns of any size.

        A server sends the short ones as one value, since the driver takes longer over a column than it does.
        """
        if self.borrowed or not self.dialect.is_server:
            return self.all(f"SELECT {', '.join(columns)} {source}", *params)
        short, rest = ", ".join(columns[:-long]), ", ".join(columns[-long:])
        rows = self.all(f"SELECT JSON_ARRAY({short}), {rest} {source}", *params)
        unpacked = json.loads(f"[{','.join(row[0] for row in rows)}]")
        return [(*first, *row[1:]) for first, row in zip(unpacked, rows, strict=True)]

    def column(self, sql: str, *params: Any) -> list[Any]:
        return [row[0] for row in self.all(sql, *params)]

    def value(self, sql: str, *params: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, *params)
        return rows[0][0] if rows else None

    def rows(self, sql: str, *params: Any) -> list[Row]:
        """Rows by column name. Columns named `*_at` or `*_run` are datetimes on every database."""
        cursor = self._run(sql, params)
        names = [column[0] for column in cursor.description]
        rows = [dict(zip(names, values, strict=True)) for values in self._fetch(cursor)]
        if not self.dialect.is_server:
            for name in (name for name in names if name.endswith(("_at", "_run"))):
                for row in rows:
                    row[name] = row[name] and datetime.fromisoformat(row[name])
        return rows

    def row(self, sql: str, *params: Any) -> Row | None:
        rows = self.rows(sql, *params)
        return rows[0] if rows else None

    def insert(self, table: str, values: Mapping[str, Any]) -> int:
        """Insert one row into a table that has an `id`, and return that."""
        return self.insert_many(table, tuple(values), [tuple(values.values())], ids=True)[0]

    def insert_many(
        self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], *, ids: bool = False
    ) -> list[int]:
        """Insert rows in order, in as few statements as fit. Returns their ids if asked."""
        if not rows:
            return []
        if "error_message" in columns:
            place = columns.index("error_message")
            rows = [
                [*self.storable(table, dict(zip(columns, row, strict=True))).values()] if row[place] else row
                for row in rows
            ]
        name = self.names[table]
        is_proof = self.proof is None and not self.is_harmless_twice and not table.startswith("py_")

        def note(row_id: int) -> None:
            if row_id and self.proof is None:
                # After a crash the server may give the id to another row, so more than the id has to match.
                fixed = compress(zip(columns, rows[0], strict=True), map(_NEVER_UPDATED.__contains__, columns))
                self.proof = CommitProof(table, dict(fixed, id=row_id))

        if not ids:
            then = (lambda cursor: note(cursor.lastrowid)) if is_proof else None
            self._call(self._channel.send_rows, name, columns, rows, then)
            return []
        new_ids = self._call(self._channel.insert, name, columns, rows)
        self._needs_answer = False
        if is_proof:
            note(new_ids[0])
        return new_ids

    def upsert(self, table: str, values: Mapping[str, Any], *, keys: Sequence[str], update: Sequence[str]) -> None:
        """Insert a row, or set the columns `update` of the one that has its `keys`."""
        tail = self.dialect.on_conflict(keys, [f"{column} = ?" for column in update])
        sql = f"INSERT INTO {{{table}}} ({', '.join(values)}) VALUES ({','.join('?' * len(values))}) {tail}"
        self.send(sql, *values.values(), *map(values.get, update))

    def update(self, table: str, ids: Sequence[int], values: Mapping[str, Any]) -> None:
        """Set the same columns on rows given by id."""
        values = self.storable(table, values)
        assignments = ", ".join(f"{column} = ?" for column in values)
        self.send(f"UPDATE {{{table}:PRIMARY}} SET {assignments} WHERE id IN (??)", *values.values(), ids)

    def storable(self, table: str, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """`values`, with escapes for the characters of an error that an old table's character set lacks."""
        if not values.get("error_message") or not self.dialect.is_server:
            return values
        texts = {name: values[name] for name in _ERROR_COLUMNS if not (values.get(name) or "").isascii()}
        return {**values, **{name: self._escaped(table, text) for name, text in texts.items()}}

    def _escaped(self, table: str, text: str) -> str:
        known = self._statements.error_charsets
        if table not in known:
            known[table] = self.value(
                "SELECT character_set_name FROM information_schema.columns"
                " WHERE table_schema = DATABASE() AND table_name = ? AND column_name = 'error_message'",
                self.names[table],
            )
        lacking = _LACKING.get(known[table], "[^\0-\x7f]")
        return re.sub(lacking, lambda found: ascii(found[0])[1:-1], text) if lacking else text

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo the statements inside if they end in an error."""
        self._savepoints += 1
        name = f"queuety_{self._savepoints}"
        self.execute(f"SAVEPOINT {name}")
        proof = self.proof
        try:
            yield
            self.catch_up()
        except BaseException as error:
            # A deadlock or a lost connection takes the savepoint with it, and that is the error to raise.
            with suppress(DatabaseError) if isinstance(error, DatabaseUnavailable) else nullcontext():
                self.execute(f"ROLLBACK TO SAVEPOINT {name}")
                self.execute(f"RELEASE SAVEPOINT {name}")
            self.proof = proof
            raise
        self.execute(f"RELEASE SAVEPOINT {name}")

    def server_time(self) -> float:
        """Unix time by a clock that all hosts share. Leases use it, so that a host's own can be wrong."""
        shared = self._statements
        if self.dialect.clock_query is None:
            return clock.unix(clock.precise())
        if clock.monotonic() - shared.clock_read_at > _CLOCK_CHECK_SECONDS:
            self.catch_up()
            asked_at = clock.monotonic()
            theirs = float(self.value(self.dialect.clock_query))
            took = clock.monotonic() - asked_at
            shared.shortest_trip = min(took, shared.shortest_trip or took)
            if took > 1:
                return theirs  # We were frozen, or the link is slow: no basis for an offset.
            shared.clock_offset, shared.clock_read_at = theirs - asked_at, asked_at
        return clock.monotonic() + shared.clock_offset

    def _run(self, sql: str, params: Sequence[Any]) -> Any:
        cursor = self._call(self._channel.execute, *self._statements.bind(sql, params, self.borrowed))
        self._needs_answer = False
        return cursor

    def _call(self, operation: Callable[..., T], *args: Any) -> T:
        try:
            result = operation(*args)
        except Exception as error:
            if self._conflict is None:  # Otherwise the error may only be a consequence of that.
                self._raise(error)
        if self._conflict:
            raise self._conflict
        return result

    def _fetch(self, cursor: Any) -> Sequence[tuple[Any, ...]]:
        try:
            rows: Sequence[tuple[Any, ...]] = cursor.fetchall()  # SQLite reads the file as it goes.
        except Exception as error:
            self._raise(error)
        return rows

    def _raise(self, error: Exception) -> NoReturn:
        if isinstance(error, UnicodeEncodeError):
            raise InvalidArgument("The text is not valid Unicode, so it cannot be stored or searched for.") from error
        if ours := self.dialect.translate(error):
            raise ours from error
        raise error


_NEVER_UPDATED = frozenset(
    {"job_id", "workflow_id", "machine_id", "name", "handler", "event", "payload", "created_at", "started_at"}
)
