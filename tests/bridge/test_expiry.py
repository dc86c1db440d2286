"""Of an answer from PHP and the expiry, one wins, and a late sender is told."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from queuety.runtime.workflows import expiry
from queuety.values import clock
from tests.bridge import shop
from tests.support import databases, wait_until
from tests.support.php import needs_plugin

pytestmark = needs_plugin


def approve(site, run_id=1, signal="approval"):
    """What the sender is told."""
    return site.php(
        f"try {{ Queuety::approve_workflow({run_id}, [], '{signal}'); }} catch (QueuetyBridge\\StaleAnswer $late) {{"
        " echo $late->getMessage(); } Queuety::signal(99, 'the connection still works')"
    )


def refund(site, queue="python", **options):
    builder = site.app.workflow("refund").on_queue(queue).wait_for_approval(title="Refund", expires_in=60, **options)
    return builder.then(shop.score, "score").dispatch()


def answers(site):
    return [each["signal_name"] for each in site.app.workflows.export(1)["signals"]]


def expire(site):
    clock.advance(60)
    site.app.flush("python")


@pytest.mark.parametrize("driver", ["pdo", "mysqli"])
def test_an_answer_in_time_is_used_and_one_after_the_expiry_is_refused(site, driver):
    with (site.folder / "wp-config.php").open("a") as config:
        config.write(f"define('QUEUETY_DB_DRIVER', '{driver}');")
    late, in_time = refund(site), refund(site)
    site.flush()
    assert approve(site, in_time) == ""
    expire(site)
    assert approve(site, late).startswith("The wait 'Refund' of workflow #1 expired at 20")
    assert (answers(site), site.app.workflow_status(in_time).status) == ([], "completed")
    site.app.workflows.retry(late)
    assert approve(site, late) == ""
    site.flush()
    assert site.app.workflow_status(late).status == "completed"


@pytest.mark.parametrize("parker", ["python", "php", "function"])
def test_it_is_refused_before_any_worker_has_ended_the_wait(site, parker):
    clock.advance(-60)
    if parker == "function":
        shop.ask.dispatch()
    else:
        refund(site, "default" if parker == "php" else "python")
    if parker == "php":
        site.flush_php()
        site.execute("UPDATE {workflow_events} SET created_at = created_at - INTERVAL 60 SECOND")
    else:
        site.flush()
    told = approve(site, signal="approved" if parker == "function" else "approval")
    assert "The wait 'Refund' of workflow #1 expired at" in told and "came too late, and was not used" in told
    assert (answers(site), site.app.workflow_status(1).status) == ([], "waiting_for_signal")


def test_an_expiry_that_holds_the_run_wins_and_the_sender_is_told(site, server, server_url):
    refund(site, on_expiry="score")
    site.flush()
    runtime, waits = site.app._hub.runtime, "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'"
    clock.advance(60)
    with ThreadPoolExecutor() as pool, databases.engine(server_url).connect() as connection, connection.begin():
        runtime.transact(lambda unit: expiry._expire(unit, 1), connection)
        told = pool.submit(approve, site)
        wait_until(lambda: server.query(waits)[0]["Value"] != "0")
    assert "came too late" in told.result() and answers(site) == []


def test_a_visit_that_php_begins_takes_answers_again(site):
    builder = site.app.workflow("ask").on_queue("default")
    builder.wait_for_approval(name="ask", expires_in=60, on_expiry="ask").then(shop.score).dispatch()
    site.flush_php()
    expire(site)
    assert "came too late" in approve(site)
    site.execute("UPDATE {jobs} SET available_at = '2020-01-01'")
    site.flush_php()
    assert approve(site) == ""
    run = site.app.workflow_status(1)
    assert (run.current_step, run.warnings) == (1, [])


def test_without_the_bridge_the_run_shows_that_the_answer_was_ignored(plain_site):
    refund(plain_site, on_expiry="score")
    plain_site.flush()
    expire(plain_site)
    assert approve(plain_site) == ""
    status = plain_site.cli("workflow", "status", 1).stdout
    assert "Warning:  The signal 'approval' from PHP came after the wait 'Refund' had expired" in status
