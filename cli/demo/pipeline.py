"""The demo's workflow. It finds out what each of a folder's largest text files is about."""

import heapq
import re
from collections import Counter
from typing import Any

from queuety import Queuety, WorkflowBuilder, current

from . import texts

State = dict[str, Any]

QUEUE = "queuety_demo"
MAX_FILES = 8
MAX_STATE_BYTES = 65536
CAP, HIGHER_CAP = "0.05", "0.20"
PRICE, HIGHEST_PRICE = "0.01", "0.02"
"""In dollars for each file, as if a model read it."""

_WORD = re.compile(r"[^\W\d_]+")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "also been class dict each else false from have import into list more none only return self some than that "
        "their them then there these they this true tuple were what when which will with would your",
    )
)


def plan(state: State) -> State:
    largest = heapq.nlargest(MAX_FILES, texts.find(texts.to_path(state["folder"])))
    return {"files": [name for _, name in largest]}


def analyse(state: State, name: str) -> State:
    text = texts.read(texts.to_path(state["folder"]) / texts.to_path(name))
    words = _WORD.findall(text.lower())
    keywords = Counter(word for word in words if 4 <= len(word) <= 20 and word not in _STOP_WORDS)
    about = ", ".join(word for word, _ in keywords.most_common(3))
    current().spend(usd=PRICE)
    return {"file": name, "lines": len(text.splitlines()), "words": len(words), "about": about}


def report(state: State) -> State:
    files = sorted((each["output"] for each in state["report"]["results"]), key=lambda each: -each["words"])
    current().put_artifact("files", files)
    totals = {measure: sum(each[measure] for each in files) for measure in ("lines", "words")}
    return {"report": totals | {"longest": files[:5]}}


def build(app: Queuety) -> WorkflowBuilder:
    paid = app.item(name="demo.analyse", reserve={"usd": HIGHEST_PRICE})(analyse)
    return (
        app.workflow("demo")
        .version("demo.v1")
        .on_queue(QUEUE)
        .max_attempts(1)
        .max_transitions(10)
        .max_for_each_items(MAX_FILES)
        .max_state_bytes(MAX_STATE_BYTES)
        .max_cost_units(20)
        .max_spend(usd=CAP, on_exhausted="ask")
        .then(app.step(name="demo.plan", reserve={})(plan), "plan", queue=QUEUE)
        .for_each("files", paid, "report", name="analyse", queue=QUEUE)
        .wait_for_approval()
        .then(app.step(name="demo.report", reserve={})(report), "report", queue=QUEUE)
    )
