"""What the real plugin leaves behind, with no crash at all."""

import pytest

from tests.soak.fleet import SITE
from tests.support.php import needs_plugin, php

pytestmark = needs_plugin


@pytest.fixture
def plugin(site, server, tmp_path):
    return lambda *words: php(SITE, *words, url=site.url, env={"SOAK_LEDGER": tmp_path / "ledger"})


@pytest.mark.parametrize(("items", "options"), [([1, 2], {"mode": "quorum", "quorum": 3}), ("no list", {})])
def test_a_for_each_that_hangs_fails(site, plugin, items, options):
    builder = site.app.workflow("w").max_attempts(1).for_each("items", "Soak\\Item", **options)
    run_id = builder.dispatch({"key": "k", "items": items})
    plugin("flush")
    assert (site.status(run_id), site.app.jobs.stats().pending) == ("running", 0)
    assert site.wait_out_grace() == 1
    assert site.status(run_id) == "failed"


def test_the_parent_of_a_child_that_failed_fails(site, plugin):
    child = site.app.workflow("child").max_attempts(1).then("Soak\\Missing")
    run_id = site.app.workflow("parent").run_workflow("child", child).dispatch()
    plugin("flush")
    assert (site.status(run_id), site.status(run_id + 1)) == ("running", "failed")
    assert site.wait_out_grace() == 1
    assert "Soak\\Missing" in site.app.workflow_status(run_id).error


@pytest.mark.parametrize(("ending", "calls"), [("cancel", ["undo", "tidy"]), ("deadlines", ["late", "undo"])])
def test_the_python_hooks_that_it_skips_are_called(site, plugin, ending, calls):
    builder = site.app.workflow("w").on_cancel(site.hook("tidy")).on_deadline(site.hook("late")).compensate_on_failure()
    builder = builder.then("Soak\\Step").compensate_with(site.hook("undo")).delay(hours=1)
    run_id = builder.dispatch({"key": "k", "trail": []})
    plugin("flush")
    site.execute("UPDATE wp_queuety_workflows SET deadline_at = '2020-01-01'")
    plugin(ending, run_id)
    assert site.wait_out_grace() == 1
    assert site.calls == calls
