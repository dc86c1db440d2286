"""The Python half of the site in these tests. Each call adds a line to the file `calls`, as in shop.php."""

from pathlib import Path

from queuety import DoNotRetry, Queuety

app = Queuety()


def note(text):
    with Path("calls").open("a") as file:
        file.write(f"python {text}\n")


@app.step(name="shop.score")
def score(state):
    note("score")
    return {"laps": state.get("laps", 0) + 1}


@app.step(name="shop.costly", max_attempts=1, cost_units=10)
def costly(state):
    note("costly")
    if state.get("fail"):
        raise RuntimeError("Python gave up.")


@app.job(name="shop.index", cost_units=5, max_attempts=2, priority="high")
def index(fail=False):
    note("index")
    if fail:
        raise DoNotRetry("No index.")


@app.job(name="shop.fan_out")
def fan_out():
    note(f"site {app.wordpress.site}")
    index.dispatch()


@app.hook(name="shop.undo")
def undo(state):
    note(f"undo {state['order']}")


@app.hook(name="alert")
def alert(state):
    note("alert")


@app.hook(name="shop.done")
def done(batch):
    note(f"done {batch.id} {batch.failed_jobs}")


@app.hook(name="shop.caught")
def caught(job_id, error):
    note(f"caught {job_id} {error}")


@app.hook(name="shop.total")
def total(state, items):
    return {"total": sum(each["output"]["value"] for each in items["results"])}


@app.hook(name="shop.enough")
def enough(state):
    return state["total"] > 0


@app.durable(name="shop.ask")
def ask(run):
    return run.wait_for_decision(title="Refund", expires_in=60).approved
