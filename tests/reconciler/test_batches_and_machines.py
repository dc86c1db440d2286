import pytest

from queuety.values import clock


def batch_that_php_forgot_to_count(site, then):
    site.app.job(name="job")(lambda: None)
    builder = site.app.batches.create([{"handler": "job"}] * 2).then(then).catch(site.hook("catch"))
    batch_id = builder.allow_failures().dispatch()
    site.execute("UPDATE wp_queuety_jobs SET status = 'completed', completed_at = :now WHERE id = 1", now=clock.now())
    site.execute("UPDATE wp_queuety_jobs SET status = 'buried', failed_at = :now WHERE id = 2", now=clock.now())
    clock.advance(61)
    return batch_id


def test_a_batch_is_counted_from_its_jobs_and_its_callbacks_are_called(site):
    batch_id = batch_that_php_forgot_to_count(site, site.hook("then"))
    assert site.wait_out_grace() == 1
    batch = site.app.batches.get(batch_id)
    assert (batch.finished, batch.pending_jobs, batch.failed_job_ids) == (True, 0, [2])
    assert (site.calls, site.repairs()) == (["catch", "then"], ["unfinished_batch"])


def test_a_batch_with_a_callback_that_only_php_has_is_reported(site):
    batch_id = batch_that_php_forgot_to_count(site, "App\\Then")
    assert site.wait_out_grace() == 0
    (finding,) = site.app.reconcile(fix=True)
    assert (finding.subject, finding.mended, site.calls) == (batch_id, False, [])
    assert "App\\Then" in finding.advice


@pytest.mark.parametrize(
    ("loss", "status"),
    [("DELETE FROM wp_queuety_jobs", "completed"), ("UPDATE wp_queuety_jobs SET status = 'buried'", "failed")],
)
def test_a_machine_without_a_job(site, loss, status):
    action = site.step("act", {"_event": "done"}, kind="action")
    builder = site.app.machine("m").state("a").action(action).on("done", "b").state("b", "completed")
    machine_id = builder.dispatch()
    assert site.wait_out_grace() == 0
    site.execute(loss)
    assert site.wait_out_grace() == 1
    site.app.flush()
    assert (site.app.machines.status(machine_id).status, site.repairs()) == (status, ["idle_machine"])
