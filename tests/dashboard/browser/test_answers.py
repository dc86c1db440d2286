"""An answer belongs to what the person saw."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from queuety import current
from queuety.dashboard import create_app

from .acting import ask, button, centre_of, expect_in_full, refresh, start

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.thorough]


def card_of(page, run_id):
    return page.locator(f".gate[data-item='{run_id}']")


def waiting(app):
    return {run.workflow_id for run in app.workflows.list(status="waiting_for_signal")}


@pytest.mark.parametrize("device", ["mouse", "touchscreen"])
def test_a_new_run_does_not_take_the_place_of_the_card_that_is_aimed_at(app, page, device):
    press = page.mouse.click if device == "mouse" else page.touchscreen.tap
    gated = app.workflow("gated").wait_for_approval()
    older, read = start(app, gated), start(app, gated)
    page.goto("/inbox")
    aim = centre_of(button(card_of(page, read), "Approve"))
    unread = {start(app, gated) for _ in range(3)}
    refresh(page)
    expect(page.locator("#total")).to_have_text("5 workflows waiting for a person")
    expect(page.locator("#badge")).to_have_text("5")
    press(*aim)
    expect(card_of(page, read).get_by_text("You approved this.")).to_be_visible()
    expect(page.locator("#total")).to_contain_text("4 workflows")
    assert centre_of(button(card_of(page, read), "Approve")) == aim
    press(*aim)
    button(page, "3 new").click()
    expect(page.locator(".gate")).to_have_count(4)
    assert waiting(app) == {older, *unread}


def test_a_card_that_is_pushed_off_the_page_can_still_be_answered(app, page, monkeypatch):
    monkeypatch.setattr("queuety.api.overview.inbox.CARDS_PER_PAGE", 2)
    gated = app.workflow("gated").wait_for_approval()
    oldest, _ = start(app, gated), start(app, gated)
    page.goto("/inbox")
    start(app, gated)
    refresh(page)
    expect(button(page, "1 new")).to_be_visible()
    expect(button(card_of(page, oldest), "Approve")).to_be_enabled()

    page.goto(f"/inbox?before={oldest + 1}")
    app.workflows.approve(oldest)
    refresh(page)
    button(page, "Show changes").click()
    expect(page.locator("main")).to_contain_text("2 workflows waiting for a person")
    expect(page.locator("main")).to_contain_text("None is left on this page")


def test_one_press_in_each_of_two_tabs_passes_one_of_two_gates(app, page, other):
    run_id = start(app, app.workflow("twice").wait_for_approval().wait_for_approval())
    page.goto("/inbox")
    other.goto(f"/workflows/{run_id}")
    other.get_by_label("Note or reason").fill("Looks good")
    aim = centre_of(button(other, "Approve"))
    button(page, "Approve").click()
    expect(page.get_by_text("You approved this.")).to_be_visible()
    app.flush()
    refresh(other)
    expect(other.get_by_text("No longer waiting for this answer.")).to_be_visible()
    other.mouse.click(*aim)
    button(other, "1 new").click()
    expect(other.get_by_role("button", name="Approve", disabled=False)).to_have_count(1)
    expect(other.locator(".gate:not(.retired) h2")).to_contain_text("2 of 2")
    expect(other.locator(".retired h2")).to_contain_text("1 of 2")
    expect(other.locator(".retired").get_by_label("Note or reason")).to_have_value("Looks good")
    assert waiting(app) == {run_id}


def test_approving_a_draft_that_another_tab_has_rejected_does_not_publish_the_next(app, page, other):
    write = app.step(name="write")(lambda state: {"draft": state.get("draft", 0) + 1})
    is_rejected = app.hook(name="is_rejected")(lambda state: state["verdict"]["outcome"] == "rejected")
    loop = app.workflow("post").then(write, name="write")
    loop = loop.wait_for_decision(title="Publish?", show=["draft"], result_key="verdict")
    run_id = start(app, loop.repeat_while("write", condition=is_rejected, max_iterations=5))
    for tab in (page, other):
        tab.goto("/inbox")
    button(other, "Live").click()
    page.get_by_label("Your name").fill("Ann")
    button(page, "Reject").click()
    expect(page.get_by_text("You rejected this.")).to_be_visible()
    app.flush()
    button(other, "Approve").click()
    refusal = other.get_by_role("alert").filter(has_text="This answer was not used")
    expect(refusal).to_contain_text("was rejected by Ann")
    button(other, "Paused").click()
    button(other, "1 new").click()
    expect(other.locator(".gate:not(.retired)")).to_contain_text(["Round 2"])
    expect(other.locator(".gate:not(.retired) .shown")).to_have_text("draft2")
    refresh(other)
    expect(refusal).to_be_visible()
    assert waiting(app) == {run_id}


def test_a_card_shows_what_its_gate_declares_and_asks_for_its_fields(app, page):
    letter = "A sentence of the letter. " * 1000 + "The end."
    fields = {"amount": Decimal, "on": date, "urgent": bool, "way": ["card", "bank"], "remark": str | None}
    refund = app.workflow("refund").wait_for_input(
        title="Pay back", show=["asked", "letter"], fields=fields, expires_in=timedelta(hours=50), result_key="answer"
    )
    run_id = start(app, refund, {"asked": 950, "letter": letter, "secret": "unlisted"})
    page.goto("/inbox")
    card = card_of(page, run_id)
    expect(card.locator("header")).to_contain_text(["Pay back"])
    expect(card.locator("header")).to_contain_text("expires in 2 d")
    expect(card.locator("dd")).to_have_text(["950", letter])
    card.get_by_label("Amount").fill("12,50")
    card.get_by_label("On", exact=True).fill("2030-01-31")
    card.get_by_label("Urgent").select_option("No")
    card.get_by_label("Way").select_option("bank")
    button(card, "Send input").click()
    expect(card.get_by_role("alert")).to_contain_text("amount must be a number such as 12.50")
    card.get_by_label("Amount").fill("12.50")
    button(card, "Send input").click()
    expect(card.get_by_text("You sent the input.")).to_be_visible()
    answer = {"amount": "12.50", "on": "2030-01-31", "urgent": False, "way": "bank", "remark": None}
    assert app.workflow_status(run_id).state["answer"] == answer


def test_the_timeline_has_the_name_that_the_host_app_gives(app, host, page):
    host.site = Starlette(routes=[Mount("/ops", create_app(app, user=lambda request: "Bea"))])
    fail = app.step(name="fail", max_attempts=1)(lambda state: 1 / 0)
    run_id = start(app, app.workflow("w").wait_for_approval(name="check").then(fail))
    page.goto(f"/ops/workflows/{run_id}")
    button(page, "Approve").click()
    expect(page.locator("#toast")).to_contain_text("is approved")
    app.flush()
    page.reload()
    button(ask(page, "Retry"), "Retry the step").click()
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    expect(page.locator("#steps .callout")).to_have_text("It is paused.")
    button(ask(page, "Cancel"), "Cancel the run").click()
    done = [f"{action} by Bea" for action in ("cancelled", "paused", "retried", "approved")]
    expect(page.locator("#timeline li:has(time)", has_text="Bea")).to_contain_text(done)


def test_a_run_that_asks_for_money_is_counted_and_answered_in_the_inbox(app, page):
    costly = app.step(name="costly", reserve={"usd": 2})(lambda state: {})
    page.goto("/inbox")
    run_id = start(app, app.workflow("agent").max_spend(usd=1, on_exhausted="ask").then(costly))
    refresh(page)
    expect(page.locator("#total")).to_contain_text("1 workflow waiting")
    expect(page.locator("#badge")).to_have_text("1")
    page.get_by_label("New cap in usd").fill("5")
    button(page, "Raise the cap").click()
    expect(page.get_by_text("You raised the cap.")).to_be_visible()
    expect(page.locator("#badge")).to_be_hidden()
    app.flush()
    assert app.workflow_status(run_id).status == "completed"


def test_an_answer_about_a_cap_belongs_to_the_cap_that_was_shown(app, page):
    @app.step(name="costly", reserve={"usd": 2})
    def costly(state):
        current().spend(usd=2)

    run_id = start(app, app.workflow("agent").max_spend(usd=1, on_exhausted="ask").then(costly).then(costly))
    page.goto("/inbox")
    button(page, "Live").click()
    app.workflows.retry(run_id, max_spend={"usd": "2.50"})
    app.flush()
    page.get_by_label("New cap in usd").fill("9")
    for answer in ("Raise the cap", "Cancel the run"):
        with page.expect_response(lambda response: response.status == 409):
            button(page, answer).click()
        expect(page.locator("form[aria-busy]")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text(
        "The cap of workflow #1 is now 2.50 usd. This answer was not used."
    )
    button(page, "Paused").click()
    button(page, "1 new").click()
    fresh = page.locator(".gate:not(.retired)")
    fresh.get_by_label("New cap in usd").fill("4")
    button(fresh, "Raise the cap").click()
    expect(page.get_by_text("You raised the cap.")).to_be_visible()


def test_input_is_entered_in_fields_that_a_refresh_leaves_alone(app, page):
    gated = app.workflow("gated").wait_for_approval()
    asked = start(app, app.workflow("asked").max_state_bytes(90).wait_for_input(result_key="answer"))
    above = start(app, gated)
    page.goto("/inbox")
    card = card_of(page, asked)
    card.get_by_label("Field").fill("amount")
    card.get_by_label("Type").select_option("Number")
    card.get_by_label("Value").fill("12,5")
    button(card, "Add a field").click()
    page.keyboard.insert_text("iban")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.insert_text("00" + "7" * 80)
    iban, place = card.get_by_label("Value").last, centre_of(button(card, "Send input"))

    app.workflows.approve(above)
    start(app, gated)
    refresh(page)
    expect(iban).to_be_focused()
    assert centre_of(button(card, "Send input")) == place

    button(card, "Send input").click()
    expect(card.get_by_role("alert")).to_contain_text("amount must be a number such as 1200 or 12.5")
    card.get_by_label("Value").first.fill("12.5")
    button(card, "Send input").click()
    expect(card.get_by_role("alert")).to_contain_text("Budget max_state_bytes exceeded")
    iban.fill("007")
    button(card, "Send input").click()
    expect(card.get_by_text("You sent the input.")).to_be_visible()
    assert app.workflow_status(asked).state["answer"] == {"amount": 12.5, "iban": "007"}


def test_a_card_shows_every_key_and_any_value_opens_in_full(app, page):
    draft = "A sentence of the draft. " * 200 + "The end."
    write = app.step(name="write")(lambda state: {"sources": ["x" * 27_000], "draft & notes": draft})
    run_id = start(app, app.workflow("w").then(write).wait_for_approval(), {"amount": 950, **dict.fromkeys("abcde", 1)})
    page.goto(f"/workflows/{run_id}")
    expect(page.locator(".gate")).to_contain_text("amount950")
    for rows in (".gate .members div", "#state .members div", "#timeline .changes li"):
        expect_in_full(page, page.locator(rows, has_text="draft & notes"), draft)


def test_the_event_form_keeps_its_event_when_the_machine_moves(app, page):
    def state(**targets):
        return {"transitions": [{"event": event, "target_state": target} for event, target in targets.items()]}

    states = {"new": state(pay="paid", note="new"), "paid": state(refund="new", note="paid")}
    machine_id = app.machines.dispatch_definition({"name": "order", "initial_state": "new", "states": states})
    page.goto(f"/machines/{machine_id}")
    form = ask(page, "Send an event")
    form.get_by_label("Event").select_option("note")
    app.machines.send(machine_id, "pay")
    page.evaluate("document.querySelector('.popover[open] form').requestSubmit()")
    expect(form.get_by_role("alert")).to_have_text("Machine #1 has moved from new to paid, so note was not sent.")
    refresh(page)
    expect(form.get_by_label("Event")).to_have_value("note")
    expect(button(form, "Send")).to_be_disabled()
    button(page, "Show changes").click()
    button(ask(page, "Send an event"), "Send").click()
    expect(page.locator("#toast")).to_have_text("Sent refund. Machine #1 is now in new.")


def test_the_refusal_of_a_signal_stays_although_the_run_has_ended(app, page):
    run_id = start(app, app.workflow("w").wait_for_signal("go"))
    page.goto(f"/workflows/{run_id}")
    button(page, "Live").click()
    form = ask(page, "Send a signal")
    app.signal(run_id, "go")
    button(form, "Send").click()
    expect(form.get_by_role("alert")).to_contain_text("This signal was not used.")
    page.evaluate("document.getElementById('live').onclick()")  # A click would close the form.
    expect(page.locator("h1")).to_contain_text("Completed")
    expect(form.get_by_role("alert")).to_be_visible()
    page.keyboard.press("Escape")
    refresh(page)
    expect(page.locator(".popover")).to_have_count(0)


def test_a_button_is_not_replaced_by_its_opposite(app, page):
    app.dispatch("Php", queue="mail")
    page.goto("/")
    pause = button(page.locator("#queue-mail"), "Pause")
    place = centre_of(pause)
    app.jobs.pause("mail")
    app.dispatch("Php", queue="alerts")
    refresh(page)
    expect(page.locator("#attention")).to_contain_text("mail is paused")
    expect(pause).to_be_disabled()
    assert centre_of(pause) == place
    button(page, "1 new").click()
    button(page.locator("#queue-mail"), "Resume").click()
    expect(pause).to_be_enabled()


@pytest.mark.parametrize("is_answered_here", [True, False])
def test_the_page_of_a_run_that_has_ended_keeps_no_button(app, page, is_answered_here):
    run_id = start(app, app.workflow("w").wait_for_approval())
    page.goto(f"/workflows/{run_id}")
    if is_answered_here:
        button(page, "Approve").click()
    else:
        page.get_by_label("Note or reason").fill("Looks good")
        app.workflows.approve(run_id)
        refresh(page)
    expect(page.locator("h1")).to_contain_text("Completed")
    expect(page.locator("main :is(form button, summary):visible")).to_have_count(0)
    expect(page.locator("#changes")).to_be_hidden()
    expect(page.locator("[name=note]")).to_have_count(int(not is_answered_here))


def test_nor_does_that_of_a_job_a_batch_or_a_machine(app, page):
    app.batches.create([app.job(name="send")(lambda: None).prepare()] * 2).dispatch()
    app.machine("door").state("shut").on("open", "shut").dispatch()
    ends = {"/jobs/1": app.worker().run_once, "/batches/1": app.flush, "/machines/1": lambda: app.machines.cancel(1)}
    for path, end in ends.items():
        page.goto(path)
        expect(page.locator(".actions summary.danger")).to_be_visible()
        end()
        refresh(page)
        expect(page.locator("[data-control]")).to_have_count(0)


def test_a_refresh_that_overtakes_the_one_after_a_press_shows_its_effect(app, page):
    run_id = app.workflow("w").then("Php").dispatch()
    page.goto(f"/workflows/{run_id}")
    button(page, "Live").click()
    held = []
    page.route(page.url, lambda route: held.append(route), times=1)
    with page.expect_request(page.url):
        button(page, "Pause").click()
    refresh(page)
    held[0].continue_()
    expect(button(page, "Resume")).to_be_enabled()
