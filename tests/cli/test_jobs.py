import re
from datetime import UTC, datetime, timedelta

import pytest
from queuety_cli.log import read_moment

from tests.support.databases import execute

TO = '--payload={"to": "a@example.com"}'


def test_install_is_safe_to_repeat(bare, empty_url):
    assert re.match(r"Success: Created \d\d tables", bare("install", "--database", empty_url).stdout)
    assert "has every table" in bare("install", "--database", empty_url).stdout


def test_a_server_without_tables_names_the_fix(bare, server, empty_url):
    assert "queuety install" in bare.error("status", "--database", empty_url)


def test_install_prints_sql_without_connecting(bare, tmp_path):
    assert "CREATE TABLE IF NOT EXISTS `shop_queuety_jobs`" in bare("install", "--sql", "--prefix=shop_").stdout
    assert not list(tmp_path.iterdir())


def test_dispatch_and_listings(cli):
    assert cli("dispatch", "shop.mail", TO, "--priority=2").stdout == "Success: Dispatched job #1.\n"
    assert cli.json("dispatch", "App\\Reindex", "--queue=php", "--priority=urgent", "--delay=60") == {"id": 2}
    assert cli("status").stdout == "Queue\tPending\tProcessing\tCompleted\tFailed\tBuried\nall\t2\t0\t0\t0\t0\n"
    assert cli("flush").stdout == "Success: Flushed 1 job.\n"
    assert cli("status", "--queue=mail").stdout.endswith("mail\t0\t0\t1\t0\t0\n")
    newest, oldest = cli.json("list")
    assert list(newest) == ["id", "queue", "handler", "status", "attempts", "priority", "created_at"]
    assert list(newest.values())[:-1] == [2, "php", "App\\Reindex", "pending", 0, 3]
    assert list(oldest.values())[:-1] == [1, "mail", "shop.mail", "completed", 1, 2]
    assert cli.json("list", "--status=completed") == cli.json("list", "--queue=mail") == [oldest]
    later = cli.json("inspect", 2)
    assert datetime.fromisoformat(later["available_at"]) - datetime.fromisoformat(later["created_at"]) == timedelta(
        0, 60
    )


def test_dispatch_checks_the_arguments_and_can_be_unique(cli):
    assert "'to'" in cli.error("dispatch", "shop.mail")
    assert [cli.json("dispatch", "shop.mail", TO, "--unique")["id"] for _ in range(2)] == [1, 1]


def test_inspect_has_the_plugins_lines(cli):
    cli("dispatch", "shop.explode", '--payload={"message": "no/é"}')
    cli("flush")
    head, payload, history = re.split("Payload:\n|Log history:\n", cli("inspect", 1).stdout)
    lines = dict(re.findall(r"(.+?): +(.*)", head))
    assert head.startswith("Job #1\n")
    assert list(lines)[:7] == ["Handler", "Queue", "Status", "Priority", "Attempts", "Created", "Available at"]
    assert (lines["Status"], lines["Attempts"], lines["Error"]) == ("buried", "1/1", "no/é")
    assert payload == '{\n    "message": "no/\\u00e9"\n}\n'
    assert history.startswith("id\tevent\tattempt\tduration_ms\terror_message\tcreated_at\n")
    assert "\tburied\t" in history


def test_inspect_counts_the_attempt_that_a_retry_grants(cli):
    def attempts():
        return re.search(r"Attempts: +(.*)", cli("inspect", 1).stdout)[1]

    cli("dispatch", "shop.explode", '--payload={"message": "no"}')
    cli("flush")
    cli("retry", 1)
    assert attempts() == "1/2"
    cli("flush")
    assert attempts() == "2/2"
    assert cli.json("inspect", 1)["max_attempts"] == 1


def test_steering_a_job(cli, app):
    cli("dispatch", "shop.mail", TO)
    for words, status in ((["bury", 1], "buried"), (["retry", 1], "pending"), (["bury", 1], "buried")):
        cli(*words)
        assert app.jobs.get(1).status == status
    for other in (["--handler", "mail"], ["--queue", "other"], ["--error", "declined"]):
        assert cli.json("retry-buried", *other) == {"retried": 0}
    assert cli.json("retry-buried", "--handler", "*mail", "--error", "buried") == {"retried": 1}
    cli("delete", 1)
    for command in ("inspect", "retry", "bury", "delete"):
        assert "no job 1" in cli.error(command, 1)


def test_a_paused_queue_is_left_alone(cli):
    cli("dispatch", "shop.mail", TO)
    cli("pause", "mail")
    cli("pause", "mail")
    assert cli.json("flush") == {"attempts": 0}
    cli("resume", "mail")
    assert cli.json("flush") == {"attempts": 1}


def test_recover_frees_a_stale_job(cli, database_url):
    cli("dispatch", "shop.mail", TO)
    execute(
        database_url, "UPDATE wp_queuety_jobs SET status='processing', attempts=1, reserved_at='2020-01-01 00:00:00'"
    )
    assert cli.json("recover") == {"recovered": 1}
    assert cli.json("inspect", 1)["status"] == "pending"


def test_metrics_and_purges(cli, database_url):
    for words in (["shop.mail", TO], ["shop.mail", TO], ["shop.explode"]):
        cli("dispatch", *words)
    cli("flush")
    (mail,) = cli.json("metrics", "--handler=shop.mail")
    assert list(mail) == ["handler", "completed", "failed", "avg_ms", "p95_ms", "error_rate"]
    assert (mail["completed"], mail["failed"], mail["error_rate"]) == (2, 0, 0)
    execute(database_url, "UPDATE wp_queuety_jobs SET completed_at = '2020-01-01 00:00:00' WHERE id = 1")
    old = execute(database_url, "UPDATE wp_queuety_logs SET created_at = '2020-01-01 00:00:00' WHERE job_id = 1")
    assert cli.json("purge", "--older-than=30000") == {"purged": 0}
    assert cli("purge").stdout == "Success: Purged 1 completed job.\n"
    assert cli.json("log", "purge", "--older-than=1") == {"purged": old}


def test_log_shows_the_latest_rows_and_combines_filters(cli, app, database_url):
    app.jobs.dispatch_many({"handler": "shop.mail", "payload": {"to": "a"}} for _ in range(60))
    cli("flush")
    execute(database_url, "UPDATE wp_queuety_logs SET created_at = '2020-01-01 00:00:00' WHERE job_id = 1")
    everything = cli.json("log", "--since=2019-01-01", "--limit=1000")
    recent = [row for row in everything if row["job_id"] != 1]
    assert cli.json("log") == recent[-50:]
    assert cli.json("log", "--limit=1000") == recent
    assert [row["event"] for row in cli.json("log", "--job=1")] == ["started", "completed"]
    assert [row["event"] for row in cli.json("log", "--job=1", "--event=started")] == ["started"]
    assert [row["job_id"] for row in cli.json("log", "--event=completed", "--limit=2")] == [60, 59]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2 hours ago", "2030-05-10 10:30"),
        ("-1 day", "2030-05-09 12:30"),
        ("15m", "2030-05-10 12:15"),
        ("90s", "2030-05-10 12:28:30"),
        ("Yesterday", "2030-05-09 00:00"),
        ("2030-01-02", "2030-01-02 00:00"),
        ("2030-01-02 03:04 UTC", "2030-01-02 03:04"),
        ("2030-01-02T03:04:00+02:00", "2030-01-02 01:04"),
        ("@86400", "1970-01-02 00:00"),
    ],
)
def test_spellings_of_since(text, moment):
    now = datetime(2030, 5, 10, 12, 30, tzinfo=UTC)
    assert read_moment(text, now) == datetime.fromisoformat(moment).replace(tzinfo=UTC)


def test_a_listing_can_be_counted(cli):
    assert cli("list", "--format=count").output == "0\n"
    for _ in range(3):
        cli("dispatch", "App\\Reindex")
    assert cli("list", "--format=count").output == "3\n"
    cut = cli("list", "--format=count", "--limit=2")
    assert cut.stdout == "2\n" and "--limit" in cut.stderr
    cli("dispatch", "App\\Reindex", "--format=count", exits=2)
