"""All SQL: named statements by table, transactions and their retry, and what differs by dialect."""

from . import (
    artifacts,
    batches,
    chunks,
    claims,
    dependencies,
    flows,
    history,
    items,
    jobs,
    keys,
    machines,
    schedules,
    signals,
    tasks,
    workers,
    workflows,
)

__all__ = [
    "artifacts",
    "batches",
    "chunks",
    "claims",
    "dependencies",
    "flows",
    "history",
    "items",
    "jobs",
    "keys",
    "machines",
    "schedules",
    "signals",
    "tasks",
    "workers",
    "workflows",
]
