"""The tables that only Python uses. `install.py` says how to change one."""

from sqlalchemy import Double, Index, MetaData

from .columns import COUNT, ID, LONGTEXT, TEXT, TIME, created, key, optional, required, serial, table, varchar

metadata = MetaData()

# Work that must follow a commit: waking waiters, hooks, callbacks and webhooks.
table(
    metadata,
    "py_tasks",
    serial(),
    required("kind", varchar(32)),
    optional("subject", ID),
    required("payload", LONGTEXT),
    required("needs", TEXT),
    required("attempts", COUNT, 0),
    optional("owner", varchar(32)),
    required("due", Double()),
    created(),
    Index("idx_due", "due"),
    Index("idx_subject", "subject", "kind"),
)

# Rows that exist to be written, so that two transactions cannot make the same decision at once.
table(
    metadata,
    "py_gates",
    key("gate", varchar(64)),
    required("turn", ID, 0),
    required("used_at", TIME),
    Index("idx_used", "used_at"),
)

# On SQLite: the first spelling of each key that a server's collation would treat as one.
table(metadata, "py_spellings", key("folded", varchar(64)), required("spelling", varchar(255)))

# The results of a large `for_each` step, until it settles.
table(
    metadata,
    "py_items",
    key("workflow_id", ID),
    key("item_index", COUNT),
    required("entry", LONGTEXT),
)

# The workers that are alive, and what they serve.
table(
    metadata,
    "py_workers",
    key("token", varchar(32)),
    required("host", varchar(255)),
    required("pid", COUNT),
    required("version", varchar(32)),
    required("queues", TEXT),
    required("handlers", LONGTEXT),
    required("threads", COUNT),
    required("busy", COUNT),
    required("processed", ID),
    required("started_at", TIME),
    required("seen", Double()),
)

# One row for each version of these tables. The first tells when Python was attached.
table(metadata, "py_schema", key("version", COUNT), created("installed_at"))
