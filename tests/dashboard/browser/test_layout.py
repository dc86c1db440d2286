"""Pages fit every screen, and hide nothing on a small one."""

import pytest
from playwright.sync_api import expect

from .acting import button

pytestmark = pytest.mark.databases("sqlite")

PHONE = {"width": 360, "height": 700}


@pytest.mark.long
def test_a_run_fits_a_phone_in_the_dark_and_can_be_cancelled_by_keyboard(app, page):
    run_id = app.workflow("long_name_" * 20).max_cost_units(9).then("App\\Step" * 20).wait_for_approval().dispatch()
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    for path in ("/", "/workflows", "/jobs", "/jobs/1", f"/workflows/{run_id}"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
    page.locator("summary", has_text="Cancel").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("Not needed\n")
    expect(page.locator("h1")).to_contain_text("Cancelled")
    assert app.workflow_status(run_id).error == "Not needed"


@pytest.mark.thorough
def test_a_phone_shows_the_next_run_progress_and_retry(app, page):
    app.schedules.add("Report", {}, every="3 hours")
    app.batches.create([{"handler": "Php"}] * 2).dispatch()
    app.jobs.bury(1)
    page.set_viewport_size(PHONE)
    for path, text in (("/schedules", "in 2 h"), ("/batches", "1/2")):
        page.goto(path)
        expect(page.get_by_text(text)).to_be_in_viewport()
    page.goto("/jobs")
    button(page, "Retry").tap()
    expect(page.locator("#job-1")).to_contain_text("Pending")


@pytest.mark.long
def test_tables_fit_their_cards(app, page):
    run = app.workflow("customer_onboarding_pipeline").version("onboarding.2026-12-01").wait_for_approval()
    run.idempotency_key("customer:123456:onboarding").dispatch()
    app.flush()
    app.dispatch("App\\Jobs\\SendWelcomeEmail", delay=3600, queue="customer-mail")
    app.schedules.add("App\\Jobs\\SendWelcomeEmail", {}, every="3 hours", queue="customer-mail")
    for path in ("/", "/workflows", "/jobs", "/schedules"):
        page.goto(path)
        for width in (768, 1024, 1060, 1280):
            page.set_viewport_size({"width": width, "height": 700})
            overflow = page.locator(".scroll").evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")
            assert set(overflow) == {0}, (path, width)
