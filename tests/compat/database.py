"""The plugin's 16 tables in a real database: reading them whole, and filling them as PHP left them."""

import json

import sqlalchemy

from queuety.values import phpjson
from tests.compat.notation import mask, unmask
from tests.compat.recording import COLUMNS, PRIMARY_KEY, SCHEMA
from tests.support.databases import engine

# MySQL keeps these in its own JSON type, which changes spacing and the order of keys.
NATIVE_JSON = {("logs", "context"), ("jobs", "heartbeat_data"), ("artifacts", "metadata")}
PREFIX = "wp_queuety_"


class Database:
    def __init__(self, url):
        self.url = url
        self._connection = engine(url).connect().execution_options(isolation_level="AUTOCOMMIT")
        dialect = self._connection.dialect
        self._is_sqlite = dialect.name == "sqlite"
        self.native_json = set() if self._is_sqlite or dialect.is_mariadb else NATIVE_JSON
        if self._is_sqlite:
            self._run("PRAGMA synchronous = OFF")

    def close(self):
        self._connection.close()

    def snapshot(self, origin):
        """Every row of every table, in the order of its primary key and the notation of a recording."""
        return {table: [self._read(table, row, origin) for row in self._select(table)] for table in SCHEMA}

    def load(self, tables, origin):
        """Replace the contents with recorded ones. Our own tables are emptied: PHP writes nothing there."""
        for name in self._tables_in_use():
            self._run(f"DELETE FROM {name}" if self._is_sqlite else f"TRUNCATE TABLE {name}")
        if self._is_sqlite:
            self._run("DELETE FROM sqlite_sequence")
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

    def _select(self, table):
        return self._run(f"SELECT * FROM {PREFIX}{table} ORDER BY {PRIMARY_KEY[table]}").mappings()

    def _tables_in_use(self):
        """Those that may hold rows or have used ids."""
        if self._is_sqlite:
            sql = "SELECT name FROM sqlite_master WHERE type = 'table'"
        else:
            self._run("/*!80000 SET information_schema_stats_expiry = 0 */")
            sql = (
                "SELECT table_name FROM information_schema.tables"
                " WHERE table_schema = DATABASE() AND (auto_increment IS NULL OR auto_increment > 1)"
            )
        names = self._run(sql).scalars().all()
        return [name for name in names if name.startswith(PREFIX) and not name.endswith("py_schema")]

    def _read(self, table, stored, origin):
        row = dict(stored)
        for column in SCHEMA[table]["json_columns"]:
            if (text := row[column]) is not None:
                row[column] = json.loads(text)
                if (table, column) not in self.native_json:
                    assert text == phpjson.encode(row[column]), f"{table}.{column} is not in PHP's bytes"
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
