"""What tests, the soak and the benchmarks share. Only `php` and the fixtures need pytest."""

from tests.support.databases import execute, rows
from tests.support.processes import Process, run_cli
from tests.support.waiting import wait_until

__all__ = ["Process", "execute", "rows", "run_cli", "wait_until"]
