"""The rules, with a list for a journal and a number for a clock."""

from collections import Counter, deque
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuety.flows.document import compile_flow
from queuety.flows.engine import Engine
from queuety.flows.position import Move, NotBefore, Position, WorkResult
from queuety.flows.results import VisitStatus
from tests.flows.documents import CASES, case_id, flow, node, summary, task


class Run:
    def __init__(self, document, variables=None, now=0.0, strict=False):
        self.flow = compile_flow(document) if isinstance(document, dict) else document
        self.engine = Engine(self.flow, self, strict)
        self.position = Position(started=now, variables=self.flow.variables | (variables or {}))
        self.now, self.reads = now, 0
        self.visits, self.notices, self.calls, self.by_node = [], [], [], {}
        self.go()

    def queued(self, number):
        self.reads += 1
        return self.visits[number - 1].queued, self.visits[number - 1].edge is None

    def last(self):
        return self.visits[-1] if self.visits else None

    def latest(self, node):
        self.reads += 1
        return self.by_node.get(node)

    def go(self):
        self.ending = None
        while not self.ending:
            step = self.engine.decide(self.position, self.now)
            if isinstance(step, NotBefore):
                self.now = step.until
                continue
            transition = step if isinstance(step, Move) else self.perform(step)
            self.position, self.ending = transition.position, transition.ending
            self.notices += transition.notices
            if transition.visit:
                self.visits.append(transition.visit)
                self.by_node[transition.visit.node] = transition.visit

    def perform(self, work):
        self.calls.append((work.node.id, self.now))
        params, result = work.params, WorkResult(output=work.params)
        if work.node.type == "subflow":
            result = WorkResult(output=Run(work.node.flow, params, self.now).ending.result)
        elif work.node.handler == "report":
            result = WorkResult(VisitStatus(params.get("status", "success")), params.get("route"))
        elif work.node.handler == "flaky":
            failed = work.open_visit.attempt <= params["failures"]
            result = (
                WorkResult(VisitStatus.FAILURE, error="boom")
                if failed
                else WorkResult(output={"attempt": work.open_visit.attempt})
            )
        elif work.node.handler == "appears" and work.open_visit.iteration < params["at_iteration"]:
            return self.engine.found_nothing(work, self.now)
        return self.engine.settle(work, result, self.now)

    def __getitem__(self, field):
        visits, notices = map(asdict, self.visits), map(asdict, self.notices)
        return summary({**asdict(self.ending), **asdict(self.position), "visits": [*visits], "notices": notices})[field]


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_the_worked_cases(case):
    run = Run(case["flow"])
    assert {field: run[field] for field in case["expect"]} == case["expect"]


@given(st.lists(st.lists(st.integers(0, 5), max_size=5), min_size=6, max_size=6), st.integers(1, 4))
def test_the_cursor_visits_what_a_real_queue_would(links, fuse):
    queue, counts, order, dropped = deque([0]), Counter(), [], []
    while queue:
        if counts[head := queue.popleft()] >= fuse:
            dropped.append(str(head))
            continue
        order.append((str(head), counts[head]))
        counts[head] += 1
        queue.extend(dict.fromkeys(links[head]))

    nodes = [task(str(index), next=[*map(str, targets)]) for index, targets in enumerate(links)]
    run = Run(flow(*nodes, settings={"maxVisitsPerStep": fuse}))
    assert [(visit.node, visit.iteration) for visit in run.visits] == order
    assert [notice.node for notice in run.notices] == dropped


def test_a_growing_queue_costs_no_more_for_each_visit():
    names = list("ABCDE")
    short, long = (
        Run(flow(*(task(name, next=names) for name in names), settings={"maxVisitsPerStep": fuse}))
        for fuse in (100, 1000)
    )
    assert (len(short.visits), len(long.visits)) == (500, 5000)
    assert long.reads <= 10.1 * short.reads
    assert len(repr(long.position)) <= len(repr(short.position)) + 4


def test_a_poll_looks_each_interval_and_once_more_at_its_end():
    poll = node("P", "poll", handler="appears", params={"at_iteration": 1}, timeoutMs=2500, intervalMs=1000)
    run = Run(flow(poll | {"outputs": {"seen": True}, "retry": {"maxAttempts": 3}}))
    assert [time for _, time in run.calls] == [0, 1, 2, 2.5]
    assert (run["visits"], run["attempts"], run["variables"]) == (["P#0 success failure"], [1], {})
    assert run["code"] == "NODE_FAILED"


def test_attempts_are_a_backoff_apart_with_none_after_the_last():
    run = Run(flow(task("A", "flaky", params={"failures": 9}, retry={"maxAttempts": 3, "backoffMs": 2000})))
    assert ([time for _, time in run.calls], run.now) == ([0, 2, 4], 4)


def test_a_sleep_cut_short_is_cancelled_and_one_that_fits_is_not():
    nap = node("nap", "sleep", params={"seconds": 10}, next=["nap"])
    run = Run(flow(nap, settings={"maxDurationSeconds": 25}))
    assert run["visits"] == ["nap#0 success success", "nap#1 success success", "nap#2 cancelled cancelled"]
    assert (run["outcome"], run.now) == ("expired", 25)


def test_a_drained_queue_is_a_success_at_any_limit():
    settings = {"maxNodeExecutions": 1, "maxRuntimeDurationMs": 1}
    assert Run(flow(node("nap", "sleep", params={"seconds": 5}), settings=settings))["outcome"] == "success"


def test_a_flow_with_edges_may_make_a_thousand_visits():
    run = Run(flow(task("A"), edges=["A success A"]))
    assert (run["visit_count"], run["code"], run["notices"]) == (1000, "MAX_NODE_EXECUTIONS_EXCEEDED", [])


def test_a_success_resets_the_failures():
    nodes = task("A", "flaky", params={"failures": 9}), task("B")
    settings = {"maxConsecutiveFailures": 1, "maxNodeExecutions": 9}
    run = Run(flow(*nodes, edges=["A failure B", "B success A"], settings=settings))
    assert run["code"] == "MAX_NODE_EXECUTIONS_EXCEEDED"


def test_status_and_route_are_independent():
    nodes = task("A", "report", params={"status": "failure", "route": "success"}, next=["B"], outputs={"x": 1})
    run = Run(flow(nodes, task("B", "report", params={"route": "odd"}), node("C", "stop"), edges=["B odd C"]))
    assert run["visits"] == ["A#0 failure success", "B#0 success odd", "C#0 success -"]
    assert run["variables"] == {}


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        ([task("A"), task("B")], ["B failure A"]),
        ([task("A"), task("B")], ["A success B"]),
        ([task("A", next=["B"]), task("B")], [("B success A", {"condition": "false"})]),
    ],
    ids=["the start", "reached by an edge", "no condition holds"],
)
def test_a_success_with_no_way_on_fails_the_run(nodes, edges):
    assert Run(flow(*nodes, edges=edges))["code"] == "TRANSITION_NOT_FOUND"


def test_a_dead_end_says_why_its_edges_were_skipped():
    run = Run(flow(task("A"), edges=[("A success A", {"condition": "cuont > 1"})]))
    assert 'Node "A" left by the port "success"' in run["reason"]
    assert 'there is no variable "cuont"' in run["reason"]


def test_conditions_see_the_visit_that_just_finished_and_outputs_the_one_before():
    loop = task("A", params={"n": "{{iteration}}"}, outputs={"before": "{{last and last.output.n}}"})
    more = {"condition": "last.output.n < 2 and steps.A.iteration == iteration"}
    run = Run(flow(loop, node("B", "stop"), edges=[("A success A", more), "A success B"]))
    assert (run["visit_count"], run["variables"]) == (4, {"before": 1})


def test_outputs_are_assigned_together():
    run = Run(flow(task("A", outputs={"a": "{{b}}", "b": "{{a}}"}), variables={"a": 1, "b": 2}))
    assert run["variables"] == {"a": 2, "b": 1}


def test_outputs_that_do_not_resolve_are_fatal_and_assign_nothing():
    run = Run(flow(task("A", outputs={"a": 1, "b": "{{output.missing}}"})))
    assert (run["outcome"], run["code"], run["variables"]) == ("fatal", "OUTPUT_EXPRESSION_INVALID", {})


@pytest.mark.parametrize(("growth", "limit"), [("{{x + x}}", "1,000,000 bytes"), ("{{[x]}}", "100 levels")])
def test_a_variable_that_keeps_growing_ends_the_run(growth, limit):
    run = Run(flow(task("A", outputs={"x": growth}), edges=["A success A"], variables={"x": "ab"}))
    assert run["code"] == "OUTPUT_EXPRESSION_INVALID"
    assert limit in run["reason"]


@pytest.mark.parametrize(
    "computed",
    [
        node("A", "sleep", params={"seconds": "{{n}}"}),
        node("A", "if", params={"condition": "n"}),
        node("A", "stop", params={"outcome": "{{n}}"}),
    ],
    ids=lambda computed: computed["type"],
)
def test_a_computed_parameter_out_of_range_is_fatal(computed):
    run = Run(flow(computed), {"n": 3601})
    assert (run["code"], run["visits"], run["attempts"]) == (
        "PARAM_EXPRESSION_INVALID",
        ["A#0 fatal fatal"],
        [0],
    )


@pytest.mark.parametrize("outcome", ["success", "failure", "cancelled"])
def test_return_ends_the_run_with_the_queue_unfinished(outcome):
    back = node("B", "return", params={"outcome": outcome, "value": [1]})
    run = Run(flow(task("A", next=["B", "C"]), back, task("C")))
    assert (run["outcome"], run["code"], run["result"], run["visits"][1:]) == (
        outcome,
        None,
        [1],
        ["B#0 success -"],
    )


def test_no_edge_catches_a_delivery_over_budget():
    send = node("A", "delivery", handler="deliver")
    run = Run(flow(send, node("B", "stop"), edges=["A success A", "A failure B"], settings={"maxCostUnits": 2}))
    assert (run["code"], run["cost_units"], len(run.calls)) == ("DELIVERY_FAILED", 2, 2)


def test_a_failed_run_goes_on_from_the_node_that_failed():
    once = task("B", "flaky", params={"failures": "{{1 - iteration}}"})
    run = Run(flow(task("A", next=["B", "C"]), once, task("C")))
    run.go()
    assert run["visits"][1:] == ["B#0 failure failure", "B#1 success success", "C#0 success success"]
