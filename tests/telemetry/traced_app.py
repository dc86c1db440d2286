"""An app whose worker prints each span as a line of JSON."""

import logging

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from queuety import Queuety
from queuety.telemetry import instrument

app = Queuety()
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.to_json(None) + "\n")))
instrument(app, tracer_provider=provider)


@app.job(name="greet", max_attempts=1)
def greet(name):
    logging.getLogger("shop").warning("Hello,\n%s", name)
    if name == "nobody":
        raise ValueError("Nobody is there.")
