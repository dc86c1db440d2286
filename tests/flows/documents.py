"""Short ways to write flow documents, and the worked cases."""

import json
from pathlib import Path

HERE = Path(__file__).parent
CASES = json.loads((HERE / "cases.json").read_text())


def flow(*nodes, edges=(), **rest):
    """Each edge is "from port to", or a pair of that and more keys."""
    built = []
    for number, edge in enumerate(edges):
        text, more = (edge, {}) if isinstance(edge, str) else edge
        source, port, target = text.split()
        built.append({"id": f"e{number}", "fromNodeId": source, "fromPort": port, "toNodeId": target, **more})
    return {"name": "test", "nodes": list(nodes), "edges": built, **rest}


def node(id, type, **rest):
    return {"id": id, "type": type, **rest}


def task(id, handler="echo", **rest):
    return node(id, "task", handler=handler, **rest)


def summary(detail):
    """A run's detail in the terms of cases.json."""
    visits = detail["visits"]
    return {
        **detail,
        "visits": [f"{v['node']}#{v['iteration']} {v['status']} {v['route'] or '-'}" for v in visits],
        "visit_count": len(visits),
        "attempts": [visit["attempts"] for visit in visits],
        "notices": [{"code": notice["code"], "node": notice["node"]} for notice in detail["notices"]],
    }


def case_id(case):
    return case["flow"]["name"]
