"""The plugin's 16 tables in a real database: reading them whole, and filling them as PHP left them."""

import json
from collections import defaultdict
from operator import itemgetter

import sqlalchemy

from queuety.compat import phpjson
from tests.compat.adjustments import as_php_rewrites_it
from tests.compat.notation import mask, unmask
from tests.compat.recording import COLUMNS, PRIMARY_KEY, SCHEMA
from tests.support.databases import engine

# MySQL keeps these in its own JSON type, which changes spacing and the order of keys.
NATIVE_JSON = {("logs", "context"), ("jobs", "heartbeat_data"), ("artifacts", "metadata")}
PREFIX = "wp_queuety_"


def _select_all_rows(is_sqlite):
    """One query for all tables, each row as a JSON array. A query for each table takes several times as long."""

    def value(column):
        # A server would nest a JSON column as JSON, and so lose its bytes.
        is_typed = is_sqlite or "int(" in column["type"]
        return f"`{column['name']}`" if is_typed else f"CAST(CAST(`{column['name']}` AS BINARY) AS CHAR)"

    return " UNION ALL ".join(
        f"SELECT '{table}', JSON_ARRAY({', '.join(map(value, spec['columns']))}) FROM {PREFIX}{table}"
        for table, spec in SCHEMA.items()
    )


_ALL_ROWS = {is_sqlite: _select_all_rows(is_sqlite) for is_sqlite in (True, False)}


class Database:
    def __init__(self, url):
        self.url = url
        self._connection = engine(url).connect().execution_options(isolation_level="AUTOCOMMIT")
        dialect = self._connection.dialect
        self._is_sqlite = dialect.name == "sqlite"
        self.native_json = set() if self._is_sqlite or dialect.is_mariadb else NATIVE_JSON
        self._rows_read = {}
        if self._is_sqlite:
            self._run("PRAGMA synchronous = OFF")

    def close(self):
        self._connection.close()

    def snapshot(self, origin):
        """Every row of every table, in the order of its primary key and the notation of a recording.

        A row that has not changed since an earlier snapshot is the same object.
        """
        tables = {table: [] for table in SCHEMA}
        for table, text in self._run(_ALL_ROWS[self._is_sqlite]):
            if (table, text, origin) not in self._rows_read:
                self._rows_read[table, text, origin] = self._read(table, text, origin)
            tables[table].append(self._rows_read[table, text, origin])
        return {table: sorted(rows, key=itemgetter(PRIMARY_KEY[table])) for table, rows in tables.items()}

    def stored_state(self, run_id):
        """A run's state as it was written, which a snapshot does not show."""
        return json.loads(self._run(f"SELECT state FROM {PREFIX}workflows WHERE id = {run_id}").scalar_one())

    def columns(self):
        """The names of each table's columns."""
        if self._is_sqlite:
            sql = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY c.cid"
        else:
            sql = (
                "SELECT table_name, column_name FROM information_schema.columns"
                " WHERE table_schema = DATABASE() ORDER BY ordinal_position"
            )
        found = defaultdict(list)
        for name, column in self._run(sql).all():
            found[name].append(column)
        return {table: found[PREFIX + table] for table in SCHEMA}

    def load(self, tables, origin):
        """Replace the contents with recorded ones. Our own tables are emptied: PHP writes nothing there."""
        self._empty(tables.next_ids)
        for table, rows in tables.rows.items():
            if not rows:
                continue
            if table == "schedules":
                rows = {key: _with_next_run(row, tables) for key, row in rows.items()}
            target = sqlalchemy.table(PREFIX + table, *map(sqlalchemy.column, COLUMNS[table]))
            self._connection.execute(target.insert(), [_stored(table, row, origin) for row in rows.values()])
        for table, next_id in tables.next_ids.items():
            if next_id > max(tables[table], default=0) + 1:
                self.skip_ids(table, next_id)

    def skip_ids(self, table, next_id):
        """Have the table go on at `next_id`, unless it is further already."""
        name, last = PREFIX + table, next_id - 1
        if self._is_sqlite:
            if not self._run(f"UPDATE sqlite_sequence SET seq = max(seq, {last}) WHERE name = '{name}'").rowcount:
                self._run(f"INSERT INTO sqlite_sequence VALUES ('{name}', {last})")
        # A row that comes and goes, since ALTER TABLE would make the fixtures install the schema again.
        elif self._run(f"INSERT IGNORE INTO {name} (id) VALUES ({last})").rowcount:
            self._run(f"DELETE FROM {name} WHERE id = {last}")

    def _run(self, sql):
        return self._connection.exec_driver_sql(sql)

    def _empty(self, next_ids):
        """Delete all rows, and take back the ids that a table has used beyond these."""
        if self._is_sqlite:
            sql = "SELECT name, 1 FROM sqlite_master WHERE type = 'table'"
            self._run("DELETE FROM sqlite_sequence")
        else:
            self._run("/*!80000 SET information_schema_stats_expiry = 0 */")
            sql = "SELECT table_name, auto_increment FROM information_schema.tables WHERE table_schema = DATABASE()"
        ours = {name: at or 1 for name, at in self._run(sql) if name.startswith(PREFIX) and "py_schema" not in name}
        with_rows = " UNION ALL ".join(f"SELECT '{name}' WHERE EXISTS (SELECT 1 FROM {name})" for name in ours)
        too_far = {name for name, at in ours.items() if at > next_ids.get(name.removeprefix(PREFIX), 1)}
        for name in too_far | set(self._run(with_rows).scalars()):
            self._run(f"TRUNCATE TABLE {name}" if name in too_far else f"DELETE FROM {name}")

    def _read(self, table, text, origin):
        row = dict(zip(COLUMNS[table], json.loads(text), strict=True))
        for column in SCHEMA[table]["json_columns"]:
            if (stored := row[column]) is not None:
                row[column] = as_php_rewrites_it(stored)
        return mask(row, origin)


def _with_next_run(schedule, tables):
    if schedule["next_run"] != "<cron>":
        return schedule
    return schedule | {"next_run": tables.cron_runs[schedule["id"]]}


def _stored(table, recorded, origin):
    row = unmask(recorded, origin)
    for column in SCHEMA[table]["json_columns"]:
        if row[column] is not None:
            row[column] = phpjson.encode(row[column])
    return row
