"""Where we part from the plugin on plain jobs and schedules. `departures.py` says how a rule works."""

from tests.compat.notation import mismatches
from tests.compat.turn import row_of

RULES = []
DECLARED_COLUMNS = ("queue", "cost_units", "concurrency_group", "concurrency_limit")


def departure(rule):
    RULES.append(rule)
    return rule


@departure
def unknown_handler_waits(turn):
    if turn.do == "work" and turn.job and turn.lacks_handler_of(turn.job):
        return leaves_the_job(turn)
    return None


@departure
def dispatched_jobs_keep_their_options(turn):
    if turn.do not in ("dispatch_job", "dispatch_many", "dispatch_batch", "dispatch_chain", "run_scheduler"):
        return None
    shared = _given_to_builder(turn)
    theirs = [turn.after["jobs"][row["id"]] for row in turn.changed("jobs", "insert")]
    given = [shared | job for job in turn.args.get("jobs", [{}] * len(theirs))]
    ours = [_with_options(turn, row, options) for row, options in zip(theirs, given, strict=False)]
    if ours == theirs:
        return None

    def check(outcome, before, after):
        assert outcome["returns"] == turn.action["returns"]
        for wanted, row in zip(ours, after["jobs"][len(before["jobs"]) :], strict=True):
            assert list(mismatches(wanted, row, "job")) == []

    return check


@departure
def schedule_php_cannot_tick(turn):
    for row in turn.changed("schedules", "insert"):
        needs_options = turn.recording.config_of(row["handler"]).keys() & set(DECLARED_COLUMNS[1:])
        if row["overlap_policy"] == "buffer" or needs_options:

            def check(outcome, before, after):
                assert isinstance(outcome["returns"], int)
                assert after == before

            return check
    return None


@departure
def purge_spares_awaited_jobs(turn):
    deleted = {row["id"] for row in turn.changed("jobs", "delete")}
    awaited = {job["depends_on"] for job in turn.after["jobs"].values() if job["status"] != "completed"}
    if turn.do != "purge" or not deleted & awaited:
        return None

    def check(outcome, before, after):
        assert outcome["returns"] == len(deleted - awaited)
        assert after["jobs"] == [job for job in before["jobs"] if job["id"] not in deleted - awaited]

    return check


@departure
def stale_burial_has_consequences(turn):
    if turn.do != "recover_stale_jobs":
        return None
    buried = [turn.after["jobs"][row["job_id"]] for row in turn.inserted("logs", event="buried")]
    hooks = [job["handler"] for job in buried if (turn.recording.handler(job["handler"]) or {}).get("kind") == "job"]
    hooks += [job["payload"]["__chain_catch"] for job in buried if "__chain_catch" in job["payload"]]
    in_batches = [job for job in buried if job["batch_id"]]
    if not (hooks or in_batches):
        return None

    def check(outcome, before, after):
        assert outcome["returns"] == turn.action["returns"]
        assert list(mismatches(list(turn.after["jobs"].values()), after["jobs"], "jobs")) == []
        assert set(hooks) <= {call["handler"] for call in outcome["calls"]}
        for job in in_batches:
            assert job["id"] in row_of(after, "batches", job["batch_id"])["failed_job_ids"]

    return check


def leaves_the_job(turn):
    def check(outcome, before, after):
        assert "throws" not in outcome
        assert row_of(after, "jobs", turn.job["id"]) == row_of(before, "jobs", turn.job["id"])
        assert row_of(after, "jobs", turn.job["id"])["status"] == "pending"
        if not any(row["status"] == "pending" for row in before["jobs"] if row["id"] != turn.job["id"]):
            assert (outcome["calls"], after) == ([], before)

    return check


def _given_to_builder(turn):
    given = {"queue": None} if turn.do == "run_scheduler" else {}
    for method, args in turn.args.get("builder", ()):
        values = list((args or {}).values())
        if method == "concurrency_group":
            given |= {"concurrency_group": args["group"], "concurrency_limit": args["limit"]}
        elif method == "rate_limit":
            given["rate_limit"] = [args["max"], args["window"]]
        elif values:
            given[method.removeprefix("on_")] = values[0]
    return given


def _with_options(turn, row, given):
    """A job's row with what its handler declares, and with what the dispatch says against that."""
    declared = turn.recording.config_of(row["handler"])
    row = row | {name: declared[name] for name in DECLARED_COLUMNS if declared.get(name) and name not in given}
    attempts = declared.get("max_attempts") or declared.get("tries")
    if turn.do == "dispatch_batch" and "max_attempts" not in given:
        row["max_attempts"] = 3
    if turn.do == "run_scheduler" and attempts:
        row["max_attempts"] = attempts
    block = {name: given[name] for name in ("max_attempts", "rate_limit") if name in given}
    if attempts in (None, block.get("max_attempts")):
        block.pop("max_attempts", None)
    return row | {"payload": {**(row["payload"] or {}), "__queuety_runtime": block}} if block else row
