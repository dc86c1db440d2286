"""The tables that we install are the plugin's, as schema.json describes them."""

import pytest
import sqlalchemy

from tests.compat.database import PREFIX
from tests.compat.recording import COLUMNS, SCHEMA
from tests.support.databases import connect


def describe(server, database, table):
    def select(what, view, order, schema_column="table_schema"):
        sql = f"SELECT {what} FROM information_schema.{view} WHERE {schema_column} = %s AND table_name = %s"
        return server.query(f"{sql} ORDER BY {order}", [database, PREFIX + table])

    indexes = {}
    for part in select("index_name, non_unique, column_name", "statistics", "index_name, seq_in_index"):
        index = indexes.setdefault(part["index_name"], {"unique": not part["non_unique"], "columns": []})
        index["columns"].append(part["column_name"])
    columns = (
        "column_name AS name, column_type AS type, is_nullable AS nullable, column_default AS `default`,"
        " extra, collation_name AS collation"
    )
    checks = select("check_clause", "check_constraints", "1", schema_column="constraint_schema")
    return select("engine, table_collation AS collation", "tables", "1")[0] | {
        "json_columns": SCHEMA[table]["json_columns"],
        "columns": select(columns, "columns", "ordinal_position"),
        "indexes": indexes,
        "checks": [row["check_clause"] for row in checks],
    }


@pytest.mark.databases("mariadb")
def test_the_16_tables_are_exactly_the_plugins(server, database_url):
    database = sqlalchemy.make_url(database_url).database
    assert len(SCHEMA) == 16
    for table, recorded in SCHEMA.items():
        assert describe(server, database, table) == recorded, table


def test_every_other_table_is_marked_as_ours(database_url):
    with connect(database_url) as connection:
        inspector = sqlalchemy.inspect(connection)
        names = [name for name in inspector.get_table_names() if not name.startswith(f"{PREFIX}py_")]
        found = {name: [column["name"] for column in inspector.get_columns(name)] for name in names}
    assert found == {PREFIX + table: columns for table, columns in COLUMNS.items()}
