"""Where we part from the plugin on workflows. `departures.py` says how a rule works."""

from queuety.values import phpjson
from tests.compat.job_departures import leaves_the_job
from tests.compat.notation import seconds
from tests.compat.turn import ENDED, public, row_of, step_of

RULES = []
BROKEN_LIMIT = "Queuety\\Exceptions\\WorkflowConstraintViolationException"
PLACEHOLDER = "__queuety_for_each"
SIGNAL_WAIT = "__queuety_wait_for_signal"
SENDERS = ("signal", "approve_workflow", "reject_workflow", "submit_workflow_input")


def departure(rule):
    RULES.append(rule)
    return rule


@departure
def paused_run_starts_nothing(turn):
    if turn.do == "work" and turn.run and turn.run["status"] == "paused":
        return leaves_the_job(turn)
    return None


@departure
def budgets_at_every_branch(turn):
    if turn.inserted("workflow_events", event="step_branch_completed") and turn.job:
        after = turn.after["workflows"][turn.run["id"]]
        if budget := _broken_budget(after["state"]):
            return _fails_the_run(turn, budget)
    return None


@departure
def waiter_answers_for_its_budget(turn):
    if not (turn.job and turn.inserted("logs", event="buried", error_class=BROKEN_LIMIT)):
        return None
    if turn.after["workflows"][turn.run["id"]]["status"] != "completed" or not (waiters := _left_waiting(turn)):
        return None

    def check(outcome, before, after):
        assert row_of(after, "jobs", turn.job["id"])["status"] == "completed"
        assert row_of(after, "workflows", turn.run["id"])["status"] == "completed"
        assert any("max_" in (row_of(after, "workflows", run["id"])["error_message"] or "") for run in waiters)

    return check


@departure
def failed_item_wakes_waiters(turn):
    if not _item_failed(turn) or turn.after["workflows"][turn.run["id"]]["status"] != "failed":
        return None
    if not (stranded := [run["id"] for run in _left_waiting(turn) if _cannot_be_met(turn, run)]):
        return None

    def check(outcome, before, after):
        assert {row_of(after, "workflows", id)["status"] for id in [turn.run["id"], *stranded]} == {"failed"}

    return check


@departure
def item_over_budget_fails_run(turn):
    if _item_refused_by_budget(turn) and _costs_too_much(turn):
        goes_on = turn.after["workflows"][turn.run["id"]]["status"] not in ENDED
        if goes_on or _called_reducer(turn):
            return _fails_the_run(turn, "max_cost_units")
    return None


@departure
def settling_item_keeps_its_result(turn):
    over_budget = bool(_item_refused_by_budget(turn))
    if not (over_budget or (_called_reducer(turn) and _item_failed(turn))) or _costs_too_much(turn):
        return None

    def check(outcome, before, after):
        run = row_of(after, "workflows", turn.run["id"])
        book = phpjson.as_map(run["state"]["_for_each_steps"])[str(run["current_step"])]
        assert turn.job["id"] in [entry["job_id"] for entry in phpjson.as_list(book["results"])]
        assert row_of(after, "jobs", turn.job["id"])["status"] == "completed"
        assert (run["current_step"], public(run["state"])) == (turn.run["current_step"], public(turn.run["state"]))
        still_to_run = [job["handler"] for job in _open_jobs(after, run)]
        assert (run["status"], still_to_run) == (("failed", []) if over_budget else ("running", [PLACEHOLDER]))

    return check


@departure
def failed_expansion_fails_run(turn):
    if turn.job and turn.job["handler"] == PLACEHOLDER and turn.inserted("logs", event="buried"):
        return _fails_the_run(turn, "")
    return None


@departure
def quorum_above_the_items_fails_run(turn):
    if not turn.job or turn.job["handler"] != PLACEHOLDER:
        return None
    step = step_of(turn.run, turn.job["step_index"])
    items = phpjson.as_list(turn.run["state"].get(step["items_key"]))
    if step.get("mode") == "quorum" and 0 < len(items) < (step.get("quorum") or 1) and turn.inserted("jobs"):
        return _fails_the_run(turn, "quorum")
    return None


@departure
def oversized_child_fails_run(turn):
    if not (turn.job and turn.job["handler"] == "__queuety_start_workflows"):
        return None
    child = step_of(turn.run, turn.job["step_index"])["workflow_definition"]
    is_limited = "max_state_bytes" in phpjson.as_map(child.get("workflow_budget"))
    if is_limited and turn.inserted("logs", error_class="RuntimeException"):
        return _fails_the_run(turn, "max_state_bytes")
    return None


@departure
def rewind_and_fork_start_clean(turn):
    if turn.do not in ("rewind_workflow", "fork_workflow") or "throws" in turn.action:
        return None
    theirs = turn.after["workflows"][turn.action["returns"] or turn.run["id"]]
    is_over = theirs["current_step"] >= theirs["total_steps"]
    if not (is_over or _leftovers(turn, theirs)):
        return None

    def check(outcome, before, after):
        run = row_of(after, "workflows", theirs["id"])
        assert (run["current_step"], public(run["state"])) == (theirs["current_step"], public(theirs["state"]))
        assert run["state"].get("_workflow_counters") == theirs["state"].get("_workflow_counters")
        assert _leftovers(turn, run) == []
        assert (run["status"], bool(_open_jobs(after, run))) == (("completed", False) if is_over else ("running", True))

    return check


@departure
def no_signal_for_ended_run(turn):
    if turn.do not in SENDERS or not turn.inserted("signals"):
        return None
    if turn.run and turn.run["status"] not in ENDED:
        return None
    return _refuses("InvalidState" if turn.run else "NotFound")


@departure
def answer_fits_the_gate(turn):
    if turn.do not in ("approve_workflow", "reject_workflow") or "signal_name" in turn.args:
        return None
    if not turn.run or turn.run["status"] in ENDED or not turn.inserted("signals"):
        return None
    ahead = [step_of(turn.run, index) for index in range(turn.run["current_step"], turn.run["total_steps"])]
    sent = turn.inserted("signals")[0]
    waits = [step for step in ahead if step.get("type") == "wait_for_signal"]
    gate = next((step for step in waits if _is_gate(step, sent["signal_name"])), None)
    if gate is None:
        return _refuses("InvalidState")
    if sent["signal_name"] in _names(gate):
        return None

    def check(outcome, before, after):
        assert "throws" not in outcome
        new = after["signals"][len(before["signals"]) :]
        run = row_of(after, "workflows", turn.run["id"])
        if turn.do == "reject_workflow" and gate["human_wait"] == "approval":
            assert run["status"] == "cancelled"
            return
        wanted = _names(gate)[turn.do == "reject_workflow"]
        assert [(row["signal_name"], row["payload"]) for row in new] == [(wanted, sent["payload"])]
        if gate is ahead[0] and turn.run["status"] == "waiting_for_signal" and not _filters(gate):
            assert run["current_step"] == turn.run["current_step"] + 1

    return check


@departure
def deadline_fires_while_waiting(turn):
    late = [
        run["id"]
        for run in turn.before["workflows"].values()
        if run["status"] not in ENDED and run["deadline_at"] and seconds(run["deadline_at"]) <= turn.action["at"]
    ]
    if turn.do != "check_deadlines" or all(turn.before["workflows"][id]["status"] == "running" for id in late):
        return None

    def check(outcome, before, after):
        assert outcome["returns"] == len(late)
        assert [row_of(after, "workflows", id)["status"] for id in late] == ["failed"] * len(late)
        new = after["logs"][len(before["logs"]) :]
        assert [row["workflow_id"] for row in new if row["event"] == "workflow_deadline_exceeded"] == late

    return check


@departure
def parent_answers_for_its_budget(turn):
    # Such a child has no limit of its own, except that of a repeat.
    is_child = turn.job and turn.run and turn.run["parent_workflow_id"] and turn.job["handler"] != "__queuety_repeat"
    if not (is_child and turn.inserted("logs", event="buried", error_class=BROKEN_LIMIT)):
        return None

    def check(outcome, before, after):
        parent = row_of(after, "workflows", turn.run["parent_workflow_id"])
        assert (row_of(after, "workflows", turn.run["id"])["status"], parent["status"]) == ("completed", "failed")
        assert "max_" in parent["error_message"]

    return check


@departure
def ended_child_fails_parent(turn):
    runs = turn.after["workflows"]
    ended = [runs[row["id"]] for row in turn.changed("workflows", "update") if row.get("status") in ENDED[1:]]
    parents = [runs.get(child["parent_workflow_id"]) for child in ended]
    stranded = [parent["id"] for parent in parents if parent and parent["status"] not in ENDED]
    if not stranded:
        return None

    def check(outcome, before, after):
        assert [row_of(after, "workflows", run["id"])["status"] for run in ended] == [run["status"] for run in ended]
        assert {row_of(after, "workflows", id)["status"] for id in stranded} == {"failed"}

    return check


@departure
def cancel_reaches_children(turn):
    if turn.do != "cancel_workflow" or "throws" in turn.action:
        return None
    runs = turn.before["workflows"].values()
    children = [run["id"] for run in runs if run["parent_workflow_id"] == turn.run["id"] and run["status"] not in ENDED]
    if not children:
        return None

    def check(outcome, before, after):
        assert {row_of(after, "workflows", id)["status"] for id in [turn.run["id"], *children]} == {"cancelled"}

    return check


@departure
def refused_stream_keeps_its_chunks(turn):
    ends = [call for call in turn.action["calls"] if call.get("method") == "on_complete"]
    if not (ends and turn.inserted("logs", event="buried", error_class=BROKEN_LIMIT)):
        return None

    def check(outcome, before, after):
        _fails_the_run(turn, "max_")(outcome, before, after)
        kept = [row["content"] for row in after["chunks"] if row["job_id"] == turn.job["id"]]
        assert kept == ends[0]["args"]["chunks"]

    return check


@departure
def signal_is_used_once(turn):
    if not (turn.job and turn.job["handler"] == SIGNAL_WAIT):
        return None
    if not turn.inserted("workflow_events", event="workflow_resumed", workflow_id=turn.run["id"]):
        return None
    own = [row for table in ("workflow_events", "signals") for row in turn.before[table].values()]
    own = [row for row in own if row["workflow_id"] == turn.run["id"]]
    passed = [row for row in own if (row.get("event"), row.get("handler")) == ("workflow_resumed", SIGNAL_WAIT)]
    waits = [step_of(turn.run, row["step_index"]) for row in (*passed, turn.job)]
    names = set(_names(waits[-1]))
    needed = sum(
        1 if wait.get("wait_mode") == "any" else len(_names(wait)) for wait in waits if names >= {*_names(wait)}
    )
    if needed <= sum(row.get("signal_name") in names for row in own):
        return None

    def check(outcome, before, after):
        run = row_of(after, "workflows", turn.run["id"])
        assert (run["status"], run["current_step"]) == ("waiting_for_signal", turn.run["current_step"])
        assert public(run["state"]) == public(turn.run["state"])

    return check


def _left_waiting(turn):
    """The runs that waited for this action's run, and still do."""
    rows = [
        row for row in turn.before["workflow_dependencies"].values() if row["dependency_workflow_id"] == turn.run["id"]
    ]
    waiters = [turn.after["workflows"][row["waiting_workflow_id"]] for row in rows]
    return [run for run in waiters if run["status"] == "waiting_for_workflows"]


def _cannot_be_met(turn, waiter):
    wait, runs = waiter["state"]["_wait"], turn.after["workflows"]
    needed = {"all": len(wait["waiting_for"]), "any": 1}.get(wait["wait_mode"]) or wait.get("quorum") or 1
    return sum(runs[int(id)]["status"] not in ENDED[1:] for id in wait["waiting_for"]) < needed


def _item_failed(turn):
    return turn.job and "__for_each" in turn.job["payload"] and turn.inserted("workflow_events", event="step_failed")


def _item_refused_by_budget(turn):
    return _item_failed(turn) and turn.inserted("logs", event="buried", error_class=BROKEN_LIMIT)


def _called_reducer(turn):
    return any(turn.recording.handlers[call["handler"]]["kind"] == "reducer" for call in turn.action["calls"])


def _costs_too_much(turn):
    state = turn.run["state"]
    limit = state.get("_workflow_budget", {}).get("max_cost_units")
    return limit and state["_workflow_counters"]["cost_units"] + turn.job["cost_units"] > limit


def _leftovers(turn, run):
    """What a run's state still holds of a wait, of an ending, or of the steps that a rewind has undone."""
    state = run["state"]
    found = [key for key in ("_wait", "_compensated") if key in state]
    if turn.do == "rewind_workflow":
        steps = [entry["step_index"] for entry in state.get("_compensation_stack", ())]
        for key in ("_for_each_steps", "_repeat_steps", "_step_outputs"):
            steps += map(int, phpjson.as_map(state.get(key)))
        found += [step for step in steps if step >= run["current_step"]]
    elif turn.run["status"] == "failed":
        found += phpjson.as_map(state.get("_for_each_steps")).get(str(run["current_step"]), {}).get("failures", [])
    return found


def _open_jobs(tables, run):
    jobs = [job for job in tables["jobs"] if job["workflow_id"] == run["id"]]
    return [job for job in jobs if job["status"] in ("pending", "processing")]


def _fails_the_run(turn, cause):
    def check(outcome, before, after):
        assert "throws" not in outcome
        was, run = (row_of(tables, "workflows", turn.run["id"]) for tables in (before, after))
        assert (run["status"], run["current_step"]) == ("failed", was["current_step"])
        assert cause in run["error_message"]
        assert public(run["state"]) == public(was["state"])
        assert run["state"].get("_workflow_counters") == was["state"].get("_workflow_counters")
        assert row_of(after, "jobs", turn.job["id"])["status"] == "buried"
        assert _open_jobs(after, run) == []

    return check


def _refuses(error):
    def check(outcome, before, after):
        assert outcome.get("throws") == error
        assert after == before

    return check


def _broken_budget(state):
    used = {f"max_{name}": value for name, value in state.get("_workflow_counters", {}).items()}
    used["max_state_bytes"] = len(phpjson.encode(public(state)))
    return next((name for name, limit in state.get("_workflow_budget", {}).items() if used.get(name, 0) > limit), None)


def _names(wait):
    return wait.get("signal_names") or [wait["signal_name"]]


def _is_gate(wait, default_signal):
    return wait.get("human_wait") in ("approval", "decision") or default_signal in _names(wait)


def _filters(wait):
    return wait.get("match_payload") or wait.get("correlation_key")
