"""Runs the workloads beside each peer that is installed: `make bench`, or `python -m benchmarks --help`."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.servers import Server

from . import chart, contenders, report
from .postgres import Postgres
from .workloads import WORKLOADS


def main():
    parser = argparse.ArgumentParser(description="Measure Queuety beside the plugin, huey, pgqueuer and DBOS.")
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(each.key for each in WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave out every peer")
    parser.add_argument("--chart", type=Path, help="where to write an SVG")
    asked = parser.parse_args()
    if unknown := set(asked.workloads) - {each.key for each in WORKLOADS}:
        parser.error(f"there is no workload {unknown.pop()}")
    workloads = [each for each in WORKLOADS if each.key in asked.workloads or not asked.workloads]
    absent = contenders.missing()
    for name, reason in absent.items():
        print(f"Left out {name}: {reason}.")
    results = {}
    with ExitStack() as stack:
        needs_postgres = not asked.alone and not {"pgqueuer", "DBOS"} <= absent.keys()
        mariadb = stack.enter_context(Server("mariadb", durable=True))
        field = contenders.assemble(mariadb, stack.enter_context(Postgres()) if needs_postgres else None)
        # Round by round, so that a busy spell of the machine falls on everyone alike.
        for repeat in range(1, asked.repeats + 1):
            for workload in workloads:
                for name in (each for each in workload.contenders[: 1 if asked.alone else None] if each in field):
                    field[name].reset()
                    sample = workload.measure(field[name])
                    results.setdefault(workload.key, {}).setdefault(name, []).append(sample)
                    print(f"round {repeat}: {workload.key}, {name}: {report.number(sample['value'])}", file=sys.stderr)
    report.show(results)
    if asked.chart:
        asked.chart.write_text(chart.draw(results))


if __name__ == "__main__":
    main()
