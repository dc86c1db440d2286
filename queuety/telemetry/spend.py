"""Prometheus gauges of named budgets and of the spending of runs."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from ..api.overview import spend
from ..runtime import budgets
from ..runtime.core import Unit
from ..runtime.workflows.spend import Figures

_MOST_PARTS = 50
_FIGURES = {
    "limit": "The limit",
    "spent": "What has been spent",
    "reserved": "What running calls hold",
    "is_exhausted": "Whether the limit has stopped work",
}


def gauges(unit: Unit) -> list[Metric]:
    named, runs = budgets.every(unit), spend.of_runs(unit)
    parts: dict[tuple[str, ...], Figures] = {}
    for run in runs:
        labels = str(run.run_id), run.name
        steps, children = list(run.parts.by_step.items()), list(run.parts.by_child.items())
        parts |= {(*labels, step, ""): each for step, each in steps[:_MOST_PARTS]}
        parts |= {(*labels, "", str(child)): each.spend for child, each in children[:_MOST_PARTS]}
    waiting = GaugeMetricFamily("queuety_budget_waiting_jobs", "Jobs that wait for a named budget.", labels=["budget"])
    for each in named:
        waiting.add_metric([each.name], each.waiting)
    exceeded = GaugeMetricFamily(
        "queuety_run_exceeded", "The limit that has failed a run.", labels=["run", "workflow", "limit"]
    )
    for run_id, name, limit in spend.exceeded(unit):
        exceeded.add_metric([str(run_id), name, limit], 1)
    totals = {(str(run.run_id), run.name): run.spend for run in runs}
    return [
        *_families("budget", "a named budget", ["budget"], {(each.name,): each.spend for each in named}),
        waiting,
        *_families("run", "a run", ["run", "workflow"], totals),
        *_families("run_part", "a step or a child of a run", ["run", "workflow", "step", "child"], parts),
        exceeded,
    ]


def _families(kind: str, whose: str, labels: list[str], figures: Mapping[Any, Figures]) -> Iterator[Metric]:
    for field, meaning in _FIGURES.items():
        name = f"queuety_{kind}_{field.removeprefix('is_')}"
        family = GaugeMetricFamily(name, f"{meaning}, for {whose}.", labels=[*labels, "unit"])
        for values, by_unit in figures.items():
            for unit, each in by_unit.items():
                if each.limit is not None or field in ("spent", "reserved"):
                    family.add_metric([*values, unit], float(getattr(each, field)))
        yield family
