"""The tables that only Python uses, by base name. `install.py` says how to change one."""

from .columns import (
    COUNT,
    DOUBLE,
    ID,
    LONGTEXT,
    TEXT,
    TIME,
    Index,
    Table,
    created,
    key,
    optional,
    required,
    serial,
    unique,
    varchar,
)

TABLES = {
    # Work that must follow a commit: waking waiters, hooks, callbacks and webhooks.
    "py_tasks": Table(
        serial(),
        required("kind", varchar(32)),
        optional("subject", ID),
        required("payload", LONGTEXT),
        required("needs", TEXT),
        required("attempts", COUNT, 0),
        optional("owner", varchar(32)),
        required("due", DOUBLE),
        created(),
        Index("idx_due", "due"),
        Index("idx_subject", "subject", "kind"),
    ),
    # Rows that exist to be written, so that two transactions cannot make the same decision at once.
    "py_gates": Table(
        key("gate", varchar(64)),
        required("turn", ID, 0),
        required("used_at", TIME),
        Index("idx_used", "used_at"),
    ),
    # On SQLite: the first spelling of each key that a server's collation would treat as one.
    "py_spellings": Table(key("folded", varchar(64)), required("spelling", varchar(255))),
    # The results and failures of a large `for_each` step, until it settles.
    "py_items": Table(
        key("workflow_id", ID),
        key("item_index", COUNT),
        required("entry", LONGTEXT),
    ),
    # A summary of those, so that a commit reads neither them nor the state. See `ItemMarks`.
    "py_item_marks": Table(
        key("workflow_id", ID),
        required("bits", LONGTEXT),
        optional("failed_bits", LONGTEXT),
        required("size", ID, 0),
        optional("counters", TEXT),
        optional("revision", varchar(32)),
    ),
    # Long texts that a run's events or state refer to, in pieces that each fit a packet.
    "py_texts": Table(
        key("workflow_id", ID),
        key("root", varchar(32)),
        key("digest", varchar(32)),
        key("piece", COUNT),
        required("pieces", COUNT),
        optional("base", varchar(32)),
        required("body", LONGTEXT),
    ),
    # The document that a flow's run started with. It has a table to itself so that no visit rewrites it.
    "py_flows": Table(key("workflow_id", ID), required("digest", varchar(64)), required("document", LONGTEXT)),
    # Where a flow's run stands. `driver` is the job that last moved it.
    "py_flow_positions": Table(
        key("workflow_id", ID),
        required("revision", ID, 0),
        optional("driver", ID),
        required("place", TEXT),
        optional("ending", LONGTEXT),
        required("variables", LONGTEXT),
    ),
    # Nodes are looked up by their index in the document, since the collation would confuse ids such as a and A.
    "py_flow_visits": Table(
        key("workflow_id", ID),
        key("number", ID),
        required("node", varchar(100)),
        required("node_index", COUNT),
        required("iteration", ID),
        required("status", varchar(16)),
        optional("route", varchar(100)),
        required("attempts", COUNT),
        required("duration_ms", ID),
        optional("edge", varchar(100)),
        required("queued", LONGTEXT),
        optional("error", TEXT),
        required("output", LONGTEXT),
        Index("idx_node", "workflow_id", "node_index", "iteration"),
    ),
    "py_flow_notices": Table(
        serial(),
        required("workflow_id", ID),
        required("code", varchar(32)),
        required("node", varchar(100)),
        required("message", LONGTEXT),
        Index("idx_workflow", "workflow_id"),
    ),
    # The runs that are parked: see `waits.py`.
    "py_waits": Table(
        key("workflow_id", ID),
        required("step_index", COUNT),
        required("job_id", ID),
        required("is_gate", COUNT),
        optional("expires_at", TIME),
        Index("idx_expires", "expires_at"),
    ),
    # Who answered or steered a run, and when.
    "py_actions": Table(
        serial(),
        required("workflow_id", ID),
        required("action", varchar(16)),
        optional("actor", varchar(255)),
        required("step_index", COUNT),
        optional("subject", varchar(255)),
        optional("gate", varchar(64)),
        optional("signal_id", ID),
        required("after_event", ID),
        created(),
        Index("idx_workflow", "workflow_id", "after_event"),
    ),
    # What each operation of a durable function came to.
    "py_journal": Table(
        key("workflow_id", ID),
        key("position", COUNT),
        required("digest", varchar(32)),
        required("label", varchar(255)),
        optional("result", LONGTEXT),
        optional("error", LONGTEXT),
    ),
    # What jobs have returned, or the `problem` that kept it from being stored. PHP can run a completed job again.
    "py_results": Table(
        serial(),
        required("job_id", ID),
        required("completed_at", TIME),
        optional("value", LONGTEXT),
        optional("problem", TEXT),
        Index("idx_job", "job_id"),
    ),
    # The callbacks of batches that Python has yet to call.
    "py_callbacks": Table(key("batch_id", ID), key("callback", varchar(16)), required("is_due", COUNT)),
    # What a site's bridge says about PHP's classes. The key is a hash, since the collation would confuse names.
    "py_bridge": Table(
        key("digest", varchar(64)),
        required("name", TEXT),
        required("description", TEXT),
    ),
    # The workers that are alive, and what they serve.
    "py_workers": Table(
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
        required("seen", DOUBLE),
    ),
    # Schedules that PHP would misread: see `schedules/timing.py`.
    "py_schedules": Table(
        serial(),
        required("handler", varchar(255)),
        required("payload", LONGTEXT),
        required("queue", varchar(64)),
        required("expression", varchar(255)),
        required("expression_type", varchar(16)),
        optional("timezone", varchar(64)),
        optional("options", TEXT),
        optional("last_run", TIME),
        required("next_run", TIME),
        required("overlap_policy", varchar(16)),
        required("enabled", COUNT, 1),
        created(),
        required("schedule_key", varchar(191), ""),
        optional("last_job", ID),
        unique("idx_handler_key", "handler", "schedule_key"),
        Index("idx_next_run", "enabled", "next_run"),
    ),
    # What has been spent and reserved: by a named budget, by a run with all the runs below it, or by one step.
    "py_accounts": Table(
        key("account", varchar(64)),
        required("kind", varchar(16)),
        required("name", TEXT),
        optional("workflow_id", ID),
        optional("parent_id", ID),
        required("is_kept", COUNT),
        required("figures", LONGTEXT),
        Index("idx_kind", "kind"),
        Index("idx_workflow", "workflow_id", "kind"),
        Index("idx_parent", "parent_id"),
    ),
    # What each call in flight holds of its accounts. There are never many, so it needs no other index.
    "py_reservations": Table(
        key("id", ID),
        required("job_id", ID),
        required("token", varchar(32)),
        required("accounts", TEXT),
        required("amounts", TEXT),
        required("charged", LONGTEXT),
        required("expires", DOUBLE),
    ),
    # The jobs that an account has had no room for. `id` is the job's.
    "py_refusals": Table(
        key("id", ID),
        optional("workflow_id", ID),
        required("account", varchar(64)),
        required("unit", varchar(64)),
        required("need", TEXT),
        optional("until_at", TIME),
        Index("idx_account", "account"),
        Index("idx_workflow", "workflow_id"),
        Index("idx_until", "until_at"),
    ),
    # The calls that count towards the rate limit of a partition, until they `expire`.
    "py_rates": Table(
        serial(),
        required("line", varchar(64)),
        required("expires", DOUBLE),
        Index("idx_line", "line", "expires"),
        Index("idx_expires", "expires"),
    ),
    # The active runs that have a `max_active_runs`, which is `most`.
    "py_run_lines": Table(
        key("workflow_id", ID),
        required("line", varchar(64)),
        required("most", COUNT),
        required("has_slot", COUNT),
        Index("idx_line", "has_slot", "line", "workflow_id"),
    ),
    # One row for each version of these tables. The first tells when Python was attached.
    "py_schema": Table(key("version", COUNT), created("installed_at")),
}
