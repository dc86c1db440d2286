"""What only a real browser can show."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]

expect.set_options(timeout=30_000)


@pytest.fixture
def page(database_url, spawn_cli):
    """A tab that has followed the printed link. Fails the test on a script's error or a breach of the policy."""
    dashboard, problems = spawn_cli("dashboard", "--port", "0", "--database", database_url), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS)],
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )
        dashboard.wait_for_output("token=")
        base, query = re.search(r"(http://[^/]+)(\S+)", dashboard.output).groups()
        tab = browser.new_page(base_url=base, viewport={"width": 1100, "height": 600})
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("console", lambda line: "409" in line.text or problems.append(line.text))
        tab.goto(query)
        assert tab.url == f"{base}/"
        yield tab
        browser.close()
    assert problems == []


def test_the_inbox_refreshes_around_a_half_typed_answer(app, page):
    def start(builder):
        run_id = builder.dispatch()
        app.flush()
        return run_id

    gated = app.workflow("gated").wait_for_approval()
    asked = start(app.workflow("asked").max_state_bytes(60).wait_for_input())
    others = [start(gated) for _ in range(6)]
    page.goto("/inbox")
    card = page.locator(f"#gate-{asked}-0")
    field = card.get_by_label("Input, as JSON")
    field.fill('{"text": "' + "x" * 80)

    app.workflows.approve(others[2])
    newcomer = start(gated)
    expect(page.locator(f"#gate-{newcomer}-0")).to_be_attached()
    expect(page.locator(f"#gate-{others[2]}-0")).to_have_count(0)
    expect(field).to_be_focused()
    expect(field).to_be_in_viewport()

    page.keyboard.type('"}')
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("Budget max_state_bytes exceeded")
    expect(field).to_have_value('{"text": "' + "x" * 80 + '"}')
    field.fill('{"text": "short"}')
    card.get_by_role("button", name="Send input").click()
    expect(card).to_have_count(0)
    assert app.workflow_status(asked).status == "completed"

    # The second click of a double click finds the next run's button under the pointer.
    page.locator(f"#gate-{newcomer}-0").get_by_role("button", name="Approve").click()
    expect(page.locator(f"#gate-{newcomer}-0")).to_have_count(0)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.locator(f"#gate-{others[0]}-0").get_by_role("button", name="Approve").click()
    expect(page.locator(f"#gate-{others[0]}-0")).to_have_count(0)
    assert app.workflow_status(others[-1]).status == "waiting_for_signal"


def test_a_run_fits_a_phone_in_the_dark_and_can_be_cancelled_by_keyboard(app, page):
    run_id = app.workflow("long_name_" * 20).max_cost_units(9).then("App\\Step" * 20).wait_for_approval().dispatch()
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for path in ("/", "/workflows", "/jobs", "/jobs/1", f"/workflows/{run_id}"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
    page.locator("summary", has_text="Cancel").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("Not needed\n")
    expect(page.locator("h1")).to_contain_text("Cancelled")
    assert app.workflow_status(run_id).error == "Not needed"


def test_a_gate_that_someone_else_answers_keeps_the_typed_text_but_not_its_buttons(app, page):
    run_id = app.workflow("twice").wait_for_approval().wait_for_approval().dispatch()
    app.flush()
    page.goto(f"/workflows/{run_id}")
    note = page.get_by_label("Note or reason")
    note.fill("Looks good")
    app.workflows.approve(run_id)
    app.flush()
    expect(page.get_by_text("dealt with meanwhile")).to_be_visible()
    expect(page.get_by_role("button", name="Approve", disabled=True)).to_have_count(1)
    expect(page.get_by_role("button", name="Approve", disabled=False)).to_have_count(1)
    page.locator("form:has(.outdated)").get_by_label("Note or reason").fill("")
    expect(note).to_have_count(1)


@pytest.mark.parametrize("width", [768, 1024, 1280])
def test_tables_fit_their_cards(app, page, width):
    run = app.workflow("customer_onboarding_pipeline").version("onboarding.2026-12-01").wait_for_approval()
    run.idempotency_key("customer:123456:onboarding").dispatch()
    app.flush()
    app.dispatch("App\\Jobs\\SendWelcomeEmail", delay=3600, queue="customer-mail")
    page.set_viewport_size({"width": width, "height": 700})
    for path in ("/", "/workflows", "/jobs"):
        page.goto(path)
        assert set(page.locator(".scroll").evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")) == {0}
