import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from queuety_cli.main import main

from tests.flows.documents import CASES, HERE, case_id, flow, node, summary, task
from tests.support import run_cli

SLEEPY = [case for case in CASES if case_id(case) in ("deadline_in_sleep", "late_button", "runtime")]

sqlite_only = pytest.mark.databases("sqlite")


@pytest.fixture
def save(tmp_path):
    def write(document):
        path = tmp_path / f"{document.get('name')}.json"
        path.write_text(json.dumps(document, indent=1))
        return path

    return write


@pytest.fixture
def cli(database_url):
    options = ["--app", "tests.flows.app:app", "--database", database_url]
    return lambda *words: CliRunner().invoke(main, [*options, *map(str, words)], catch_exceptions=False)


def check_case(case, exit_code, printed):
    detail = json.loads(printed)
    seen = summary(detail) | {"notices": detail["notices"]}
    assert {field: seen[field] for field in case["expect"]} == case["expect"], case["about"]
    assert exit_code == (0 if case["expect"]["outcome"] in ("success", "expired") else 1)


@sqlite_only
@pytest.mark.parametrize("case", [case for case in CASES if case not in SLEEPY], ids=case_id)
def test_the_worked_cases(cli, save, case):
    done = cli("flow", "run", save(case["flow"]), "--wait", "--format", "json")
    check_case(case, done.exit_code, done.stdout)


@sqlite_only
@pytest.mark.thorough
def test_the_worked_cases_that_sleep(database_url, save):
    def run(case):
        words = ["--app", "app:app", "flow", "run", save(case["flow"]), "--wait", "--format", "json"]
        done = run_cli(*words, env={"QUEUETY_DATABASE_URL": database_url}, cwd=HERE)
        assert done.stdout, done.stderr
        check_case(case, done.returncode, done.stdout)

    with ThreadPoolExecutor(len(SLEEPY)) as pool:
        assert len(list(pool.map(run, SLEEPY))) == 3


def test_run_list_show_and_cancel(cli, app, save):
    file = save(flow(task("A", params={"x": "{{x}}"}, next=["nap"]), node("nap", "sleep", params={"seconds": 99})))
    words = ("flow", "run", file, "--input", '{"x": 5}', "--idempotency-key", "k", "--format", "json")
    assert json.loads(cli(*words).stdout) == json.loads(cli(*words).stdout) == {"id": 1}
    app.flush()
    assert 'at the sleep node "nap"' in cli("flow", "show", 1).stdout
    assert "running" in cli("workflow", "status", 1).stdout
    assert cli("flow", "cancel", 1).exit_code == 0
    (listed,) = json.loads(cli("flow", "list", "--format", "json").stdout)
    assert (listed["outcome"], listed["visit_count"]) == ("cancelled", 2)
    assert json.loads(cli("flow", "show", 1, "--format", "json").stdout)["visits"][0]["output"] == {"x": 5}
    assert json.loads(cli("flow", "show", 1, "--document").stdout) == json.loads(file.read_text())
    assert [cli("flow", *words).exit_code for words in (("cancel", 1), ("show", 2), ("run", "nothing"))] == [1, 1, 1]


@sqlite_only
def test_show_has_the_visits_then_the_notices_then_what_to_change(cli, save):
    tell = node("tell", "notify", handler="flaky", params={"failures": 1}, next=["pick"])
    pick = task("pick", "report", params={"route": "left", "output": "\x1b[2J"})
    assert cli("flow", "run", save(flow(tell, pick, edges=["pick right tell"])), "--wait").exit_code == 1
    heading, table, notices, reason = cli("flow", "show", 1).stdout.split("\n\n")
    assert "failure (TRANSITION_NOT_FOUND)" in heading
    assert [line.split("\t")[1:5] for line in table.splitlines()] == [
        ["Node", "Iteration", "Status", "Route"],
        ["tell", "0", "success", "success"],
        ["pick", "0", "success", "left"],
    ]
    assert table.endswith("\\x1b[2J")
    assert notices == "Notice NOTIFY_FAILED at tell: RuntimeError: boom"
    assert 'Node "pick" left by the port "left", which has no edge. Add an edge' in reason


@sqlite_only
def test_validate_lists_every_problem(cli, save):
    done = cli("flow", "validate", save(flow(task("A", "ecoh", nxet=[]), node("B", "sleep"))))
    assert done.exit_code == 1
    assert done.stdout.splitlines() == [
        'error: nodes[0].nxet: Unknown key. Did you mean "next"?',
        "error: nodes[1].params.seconds: Is required.",
        'warning: nodes[0].handler: This app has no @app.node named "ecoh". Did you mean "echo"?',
        'warning: nodes[1]: Node "B" is unreachable: nothing leads to it from the start.',
    ]


@sqlite_only
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(cli, save, encoding):
    file = save(flow(task("naïve")))
    clean = cli("flow", "validate", file, "--format", "json").stdout
    file.write_bytes(file.read_text().replace("\\u00ef", "ï").replace("\n", "\r\n").encode(encoding))
    assert cli("flow", "validate", file, "--format", "json").stdout == clean
    assert '"naïve<br/>task echo"' in cli("flow", "graph", file).stdout


@sqlite_only
def test_a_document_can_come_through_a_pipe(database_url):
    document = json.dumps(flow(node("A", "return", params={"value": 7})))
    done = run_cli("--database", database_url, "flow", "run", "/dev/stdin", "--wait", "--format=json", input=document)
    assert json.loads(done.stdout)["result"] == 7


@sqlite_only
def test_a_syntax_error_has_its_line_and_column(cli, tmp_path):
    (file := tmp_path / "broken.json").write_text('{\n  "nodes": [}\n')
    done = cli("flow", "run", file)
    assert (done.exit_code, "line 2, column 13" in done.stderr) == (1, True)
