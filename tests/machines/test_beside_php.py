import json

from tests.support.php import RECORDER, needs_plugin, php


@needs_plugin
def test_php_sends_an_event_that_leads_to_a_python_action(app, server_url, tmp_path):
    @app.action(cost_units=3, priority="high")
    def answer(data, event, event_payload, payload):
        return {"answer": f"{payload['greeting']} {data['name']}", "_event": "answered"}

    builder = app.machine("chat").on_queue("python").state("idle").on("ask", "busy")
    builder = builder.state("busy").action(answer, payload={"greeting": "Hello"}).on("answered", "idle")
    machine_id = builder.dispatch()

    ask = {"do": "machine_event", "args": {"machine_id": machine_id, "event_name": "ask", "payload": {"name": "Zoë"}}}
    scenario = tmp_path / "ask.json"
    scenario.write_text(json.dumps({"about": "", "handlers": {}, "actions": [ask]}))
    php(RECORDER, "run", scenario, 0, url=server_url)

    assert app.flush("python") == 1
    status = app.machines.status(machine_id)
    assert (status.current_state, status.state["answer"]) == ("idle", "Hello Zoë")
