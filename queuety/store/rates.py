"""The table `py_rates`: the completions that count towards a partition's rate limit. The log has no partitions."""

from collections.abc import Collection

from .retention import PAGE
from .tx import Answer, Tx


def add(tx: Tx, line: str, expires: float) -> None:
    tx.insert_many("py_rates", ("line", "expires"), [(line, expires)])


def use(tx: Tx, line: str, group: str, handler: str, now: float, most: int) -> Answer:
    """How many jobs run, how many have completed within the window up to `most`, and when the first of those leaves.

    It is one statement, so that a job which completes meanwhile is counted exactly once.
    """
    sql = (
        "SELECT (SELECT COUNT(*) FROM {jobs:idx_group_status}"
        " WHERE concurrency_group = ? AND status = 'processing' AND handler = ?), COUNT(*), MIN(expires) FROM"
        " (SELECT expires FROM {py_rates:idx_line} WHERE line = ? AND expires > ? ORDER BY expires DESC LIMIT ?) ended"
    )
    return tx.ask(sql, group, handler, line, now, most)


def expired(tx: Tx, now: float) -> list[int]:
    return tx.column(f"SELECT id FROM {{py_rates:idx_expires}} WHERE expires <= ? LIMIT {PAGE}", now)


def delete(tx: Tx, ids: Collection[int]) -> int:
    return tx.execute("DELETE FROM {py_rates} WHERE id IN (??)", ids)
