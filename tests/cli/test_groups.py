"""Schedules, webhooks, batches and machines."""

from datetime import UTC, datetime, timedelta

from tests.support.databases import execute


def test_schedules(cli, database_url):
    assert cli.json("schedule", "add", "shop.mail", "--every=5 minutes", '--payload={"to": "a"}') == {"id": 1}
    cli("schedule", "add", "shop.whoami", "--cron=0 3 * * *", "--timezone=Europe/Paris", "--overlap=skip")
    head, mail, nightly = (line.split("\t") for line in cli("schedule", "list").stdout.splitlines())
    assert head == ["ID", "Handler", "Expression", "Type", "Queue", "Enabled", "Last Run", "Next Run"]
    assert mail[:-1] == ["1", "shop.mail", "5 minutes", "interval", "mail", "yes", "—"]
    assert nightly[2:4] == ["0 3 * * * (Europe/Paris)", "cron"]

    due = datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(seconds=5)
    execute(database_url, "UPDATE wp_queuety_schedules SET next_run = :due", {"due": due})
    cli("schedule", "disable", "shop.mail")
    assert cli.json("schedule", "run") == {"queued": 0}
    cli("schedule", "enable", "shop.mail")
    assert cli.json("schedule", "run") == {"queued": 1}
    assert "Success" in cli("schedule", "remove", "shop.mail").stdout
    assert "Warning" in cli("schedule", "remove", "shop.mail").stderr
    for flags in ([], ["--every=1 hour", "--cron=0 3 * * *"]):
        assert "either --every or --cron" in cli("schedule", "add", "x", *flags, exits=2).stderr


def test_webhooks(cli):
    assert cli.json("webhook", "add", "job.buried", "https://me:hunter2@hooks.invalid/q") == {"id": 1}
    (row,) = cli.json("webhook", "list")
    assert list(row) == ["id", "event", "url", "created_at"]
    assert "hooks.invalid/q" in row["url"] and "hunter2" not in row["url"]
    assert "job.buried" in cli.error("webhook", "add", "job.burried", "https://hooks.invalid/")
    assert "http" in cli.error("webhook", "add", "job.buried", "ftp://hooks.invalid/")
    cli("webhook", "remove", 1)
    assert "no webhook 1" in cli.error("webhook", "remove", 1)


def test_batches(cli, app):
    jobs = [{"handler": "shop.explode"}, {"handler": "App\\Later"}]
    app.batches.create(jobs).name("import").finally_("shop.refund").dispatch()
    cli("flush")
    status = cli.json("batch", "status", 1)
    assert (status["name"], status["progress"], status["failed_job_ids"]) == ("import", 50, [1])
    assert "shop.refund" in cli.error("batch", "cancel", 1, env={"QUEUETY_APP": None})
    assert "refunded" in cli("batch", "cancel", 1).stdout
    assert "already ended" in cli("batch", "cancel", 1).stderr
    assert [(row["id"], row["cancelled"]) for row in cli.json("batch", "list")] == [(1, True)]
    assert "no batch 2" in cli.error("batch", "status", 2)


def test_machines(cli, app):
    ticket = app.machine("ticket").state("open").on("pay", "paid", "shop.guard").state("paid", "completed")
    for _ in range(2):
        ticket.dispatch({"seat": 4})
    lines = cli("machine", "status", 1).stdout.splitlines()
    assert {"Machine:  ticket (#1)", "State:    open", "Events:   pay", '    "seat": 4'} <= set(lines)
    assert "KeyError" in cli.error("machine", "send", 1, "pay", '--payload={"other": 1}')
    assert "now in 'paid'" in cli("machine", "send", 1, "pay", '--payload={"paid": true}').stdout
    assert "pay" in {row["EventName"] for row in cli.json("machine", "timeline", 1)}
    assert "completed" in cli.error("machine", "retry", 1)
    cli("machine", "cancel", 2)
    assert [(row["ID"], row["Status"]) for row in cli.json("machine", "list")] == [(2, "cancelled"), (1, "completed")]
    assert "no machine 3" in cli.error("machine", "status", 3)
