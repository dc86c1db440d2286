APP = "--app", "tests.telemetry.traced_app:app"
