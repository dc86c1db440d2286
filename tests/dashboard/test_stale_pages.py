"""A page that is out of date neither acts on nor shows what has come since."""

import html
import re

import pytest

from queuety.values import clock

from .visiting import AS_JSON, hidden_fields, post, source


def form_of(web, page, action):
    """Sends what that form holds now, whenever it is called."""
    shown = hidden_fields(web, page, action)
    return lambda status=200, **typed: post(web, action, status, **shown | typed)


@pytest.mark.parametrize("kind", ["gate", "wait", "loop", "durable"])
def test_a_signal_counts_only_for_the_visit_that_was_shown(app, web, kind):
    first = app.workflow("w").wait_for_signal("go", step_name="first")
    builds = {
        "gate": lambda: first.wait_for_approval(signal_name="go", title="Pay"),
        "wait": lambda: first.wait_for_signal("go", step_name="second"),
        "loop": lambda: first.repeat_while("first", "again"),
        "durable": lambda: app.durable(name="f")(lambda run: [run.wait_for_signal("go") for _ in range(2)]),
    }
    run_id = builds[kind]().dispatch()
    app.flush()
    send = form_of(web, f"/workflows/{run_id}", f"/workflows/{run_id}/signal")
    send(name="go", data='{"again": true}')
    assert "is now running. This signal was not used." in send(409, name="go")
    app.flush()
    assert ("at the gate 'Pay'" if kind == "gate" else "at another") in send(409, name="go")
    app.flush()
    assert app.workflow_status(run_id).status == "waiting_for_signal"


def test_an_event_is_refused_when_the_machine_has_come_back_to_the_state(app, web):
    states = {
        "review": {"transitions": [{"event": "reject", "target_state": "draft"}]},
        "draft": {"transitions": [{"event": "submit", "target_state": "review"}]},
    }
    machine_id = app.machines.dispatch_definition({"name": "post", "initial_state": "review", "states": states})
    for _ in ("the first visit", "and a later one"):
        send = form_of(web, f"/machines/{machine_id}", f"/machines/{machine_id}/send")
        send(event="reject")
        app.machines.send(machine_id, "submit")
        assert "has entered `review` again" in send(409, event="reject")


@pytest.mark.parametrize("kind", ["workflows", "machines"])
def test_a_retry_is_for_the_failure_that_was_shown(app, web, kind):
    if kind == "workflows":
        app.workflow("w").then(app.step(name="fails", max_attempts=1)(lambda state: 1 / 0)).dispatch()
    else:
        app.action(name="fails", max_attempts=1)(lambda state: 1 / 0)
        app.machines.dispatch_definition(
            {"name": "m", "initial_state": "a", "states": {"a": {"action_class": "fails"}}}
        )
    app.flush()
    retry = form_of(web, f"/{kind}/1", f"/{kind}/1/retry")
    with clock.restored():
        clock.advance(5)
        retry()
        app.flush()
        assert "has been retried since" in retry(409)


def test_run_now_does_not_revive_a_job_that_was_buried_since(app, web):
    job_id = app.dispatch("Php", delay=3600)
    run_now = form_of(web, f"/jobs/{job_id}", f"/jobs/{job_id}/retry")
    app.jobs.bury(job_id)
    assert "no longer pending" in run_now(409)
    form_of(web, f"/jobs/{job_id}", f"/jobs/{job_id}/retry")()


def test_no_more_buried_jobs_are_retried_than_were_shown(app, web):
    app.jobs.bury(app.dispatch("Php"))
    retry = form_of(web, "/jobs?status=buried", "/buried/retry")
    app.jobs.bury(app.dispatch("Php"))
    assert retry(409) == "2 jobs match now, and the page showed 1. None was retried."
    assert post(web, "/buried/retry") == "Retried 2 jobs."


@pytest.mark.parametrize("show", [["text"], []])
def test_a_card_opens_no_value_of_a_later_visit(app, web, show):
    draft = app.step(name="draft")(lambda state: {"text": state.get("text", "") + "x" * 100_001, "again": True})
    run_id = (
        app.workflow("w").then(draft, "draft").wait_for_decision(show=show).repeat_while("draft", "again").dispatch()
    )
    app.flush()
    link = html.unescape(re.search(r'class="more" href="([^"]+)"', source(web, "/inbox"))[1])
    assert len(source(web, link)) == 100_001
    app.workflows.reject(run_id)
    app.flush()
    assert "has moved on from this gate" in web.get(link, headers=AS_JSON).text[:200]
